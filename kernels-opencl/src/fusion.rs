//! Joins a layer and the elementwise stages after it, or such stages alone, into one launch.
//!
//! The results in between are not stored, so nothing else may read them. The compiler planned the
//! arena for separate stages, and may have put the last result where the first stage reads. That
//! result is then moved to the plan's appendix.

use pellet_runtime::DType;
use zerocopy::IntoBytes;

use crate::Style;
use crate::appendix::Appendix;
use crate::chain::{Candidate, Chain, Source};
use crate::flow::Flow;
use crate::launch::{Arguments, Launch, OUTPUT, View};
use crate::plan::ALIGNMENT;
use crate::program::Kind;
use crate::teams::Teams;
use crate::tiled::TiledLayer;

/// The most stages that become links of one chain.
const MOST_LINKED: usize = 16;

/// One launch for two or more stages from `first` on, and how many they are.
pub fn fuse(flow: &mut Flow<'_>, first: usize, appendix: &mut Appendix) -> Option<(Launch, usize)> {
    let layer = TiledLayer::of(&flow.jobs[first]);
    let chains = chains(flow, first, layer.as_ref())?;
    // For each stage but the last of the longest chain, the last stage that reads its result.
    let last_reader =
        |stage| flow.readers(stage).map(|readers| readers.last().map_or(stage, |it| it.0));
    let last_readers: Vec<_> = (first..chains.last()?.0).map_while(last_reader).collect();
    let is_closed = |last: usize| {
        last > first
            && last_readers.get(..last - first).is_some_and(|all| all.iter().all(|&it| it <= last))
    };
    let (last, chain, output) =
        chains.iter().rev().filter(|it| is_closed(it.0)).find_map(|(last, chain)| {
            let output = place_output(flow, (first, *last), chain, layer.is_some(), appendix)?;
            Some((*last, chain, output))
        })?;
    let (job, links) = (&flow.jobs[first], chain.links.as_bytes());
    let start = appendix.store(links);
    let arguments = Arguments {
        range: (start, start + links.len() as u32),
        ..job.arguments.with(OUTPUT, output)
    };
    let launch = match layer {
        Some(layer) => layer.launch(arguments, appendix),
        None => launch_alone(chain, arguments, job.style.group()),
    };
    Some((launch, last + 1 - first))
}

/// Each chain that starts at a stage and that a kernel could run, shortest first, with its last stage.
fn chains(
    flow: &Flow<'_>,
    first: usize,
    layer: Option<&TiledLayer>,
) -> Option<Vec<(usize, Chain)>> {
    let (job, first_linked) = (&flow.jobs[first], first + usize::from(layer.is_some()));
    let stages: Vec<_> =
        flow.jobs[first_linked..].iter().take(MOST_LINKED).map_while(Candidate::of).collect();
    let mut chain = match layer {
        Some(layer) => Chain::after(layer.tiling.dtype, job.arguments.output(), layer.width())?,
        None => {
            let elements = stages.first().filter(|_| job.style.group() > 0)?.elements();
            let mut widths = stages.iter().filter_map(Candidate::width).chain([elements]);
            let width = widths.find(|&it| it > 1 && elements.is_multiple_of(it))?;
            Chain::new(DType::F32, elements, width)
        }
    };
    let group = job.style.group();
    let can_run = |chain: &Chain| match layer {
        Some(layer) if layer.tiling.dtype == DType::I8 => match chain.links[..] {
            // The one link of int8 loads a whole tile of its other operand.
            [link] => {
                (link.source, link.step) == (Source::Memory as u32, 1)
                    && (link.start | link.pitch).is_multiple_of(4)
                    && layer.fills_its_tiles()
            }
            _ => false,
        },
        Some(_) => chain.can_follow_tile(group),
        None => !chain.reduces() || chain.width <= Style::columns(group) * group,
    };
    let mut found = Vec::new();
    for (index, stage) in (first_linked..).zip(&stages) {
        let Some(longer) = chain.with(stage).filter(can_run) else { break };
        found.push((index, longer.clone()));
        chain = longer;
    }
    Some(found)
}

/// Where the launch for some stages writes, in the rows that its kernel counts.
fn place_output(
    flow: &mut Flow<'_>,
    (first, last): (usize, usize),
    chain: &Chain,
    follows_layer: bool,
    appendix: &mut Appendix,
) -> Option<View> {
    let (head, result) = (&flow.jobs[first], flow.jobs[last].arguments.output());
    let View { rows, row_bytes, .. } = match follows_layer {
        true => head.arguments.output(),
        false => View { rows: chain.vectors, row_bytes: 4 * chain.width, ..result },
    };
    let output = match result {
        _ if (result.rows, result.row_bytes) == (rows, row_bytes) => result,
        _ if result.is_dense() && result.rows * result.row_bytes == rows * row_bytes => {
            View { rows, row_bytes, pitch: row_bytes, ..result }
        }
        _ => return None,
    };
    if !head.inputs.iter().chain(&chain.reads).any(|read| read.shares_a_word_with(result)) {
        return Some(output);
    }
    let readers = flow.readers(last)?;
    // It keeps its alignment, which its readers' kernels may need.
    let skew = result.offset % ALIGNMENT as u32;
    let last_reader = readers.last().map_or(last, |reader| reader.0);
    let offset = appendix.room(skew + rows * row_bytes, first, last_reader) + skew;
    flow.redirect(&readers, result.offset, offset);
    Some(View { offset, ..output })
}

fn launch_alone(chain: &Chain, arguments: Arguments, group: u32) -> Launch {
    let busy = chain.width.div_ceil(Style::columns(group));
    let (span, members) = if chain.reduces() {
        (busy.next_power_of_two(), busy.next_power_of_two())
    } else {
        (busy, 1)
    };
    let teams = Teams { lanes: 1, members, items: (chain.vectors * span).next_multiple_of(group) };
    Arguments { span, extra: teams.shape(), ..arguments }.launch(Kind::Chain(group), teams.items)
}
