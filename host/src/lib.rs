//! The host's side of Pellet: input files, and everything that talks to a board.
