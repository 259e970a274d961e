//! Rewrites of the graph that leave its results as they were.

mod channels;
mod prune;

use crate::graph::Graph;
use crate::{Error, Options};

pub fn run(graph: &mut Graph, options: &Options) -> Result<(), Error> {
    prune::prune(graph);
    if options.fuse {
        channels::remove_idle(graph, options.target.resolved());
    }
    Ok(())
}
