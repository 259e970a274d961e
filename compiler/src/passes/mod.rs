//! Rewrites of the graph that leave its results as they were.

mod channels;
mod padding;
mod prune;

use crate::graph::Graph;
use crate::{Error, Options};

pub fn run(graph: &mut Graph, options: &Options) -> Result<(), Error> {
    if options.fuse {
        padding::fuse_padding(graph);
    }
    prune::prune(graph);
    if options.fuse {
        channels::remove_idle(graph, options.target.resolved());
    }
    Ok(())
}
