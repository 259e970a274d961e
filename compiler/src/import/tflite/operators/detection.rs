//! What object detectors end in. Outputs have a fixed size, and their unused rows are zeros.

use pellet_runtime::DType;

use super::{Converted, Family, Site};
use crate::error::{Refusal, ensure};
use crate::graph::op::{BinaryOp, Comparison, ReduceOp, UnaryOp};
use crate::graph::{Op, TensorId};
use crate::import::tflite::flexbuffer;
use crate::import::tflite::site::Added;

pub const OPERATORS: Family = &[
    ("NON_MAX_SUPPRESSION_V4", |site| {
        let [indexes, _, count] = suppress_one_class(site)?;
        site.give(&[indexes, count])
    }),
    ("NON_MAX_SUPPRESSION_V5", |site| {
        ensure!(site.float(5)? == 0.0, "soft suppression is not supported");
        suppress_one_class(site).and_then(|results| site.give(&results))
    }),
    ("TFLite_Detection_PostProcess", post_process),
];

/// The boxes that suppression kept, best first.
struct Kept {
    /// `(0, class, box)` rows, the unused ones -1.
    rows: TensorId,
    count: TensorId,
}

impl Kept {
    fn new(
        site: &mut Site<'_>,
        op: Op,
        boxes: TensorId,
        scores: TensorId,
    ) -> Result<Self, Refusal> {
        let results = site.graph.apply_all(op, &[boxes, scores], None)?;
        Ok(Self { rows: results[0], count: results[1] })
    }

    fn column(&self, site: &mut Site<'_>, column: usize) -> Added {
        let values = site.span(self.rows, 1, column, 1)?;
        site.graph.reshape(values, &[site.graph[values].elements()])
    }

    /// The entries of `[1, boxes, ..]` for the kept boxes.
    fn gather(&self, site: &mut Site<'_>, values: TensorId) -> Added {
        let indexes = self.column(site, 2)?;
        site.graph.apply(Op::Gather { axis: 1, batch_axes: 0 }, &[values, indexes])
    }

    /// Values for each row, with `filler` in the unused ones, as a matrix.
    fn masked(&self, site: &mut Site<'_>, values: TensorId, filler: f32) -> Added {
        let (boxes, zero) = (site.span(self.rows, 1, 2, 1)?, site.graph.constant(&[], &[0])?);
        let is_used = site.graph.apply(Op::Compare(Comparison::GreaterEqual), &[boxes, zero])?;
        let rows = site.graph[boxes].elements();
        let values =
            site.graph.reshape(values, &[rows, site.graph[values].elements() / rows.max(1)])?;
        let filler = site.graph.constant(&[], &[filler])?;
        let filler = site.cast(filler, site.graph[values].dtype())?;
        site.graph.apply(Op::Select, &[is_used, values, filler])
    }

    /// The values of the used rows, and then zeros to fill `shape`.
    fn output(&self, site: &mut Site<'_>, values: TensorId, shape: &[usize]) -> Added {
        let masked = self.masked(site, values, 0.0)?;
        let len = site.graph[masked].elements();
        let flat = site.graph.reshape(masked, &[len])?;
        let padded =
            site.pad(flat, vec![(0, shape.iter().product::<usize>().saturating_sub(len))])?;
        site.graph.reshape(padded, shape)
    }
}

/// Gives the indexes, their scores and their number.
fn suppress_one_class(site: &mut Site<'_>) -> Result<[TensorId; 3], Refusal> {
    let ([count], most) = (site.dims(1)?, site.integer(2)?.max(0) as usize);
    // A box that overlaps by just the threshold goes too.
    let (iou_threshold, score_threshold) = (site.float(3)?.next_down(), site.float(4)?);
    let op = Op::NonMaxSuppression { most_per_class: most, iou_threshold, score_threshold };
    let boxes = site.graph.reshape(site.input(0)?, &[1, count, 4])?;
    let scores = site.graph.reshape(site.input(1)?, &[1, 1, count])?;
    let kept = Kept::new(site, op, boxes, scores)?;
    let (indexes, scores) = (kept.column(site, 2)?, site.graph.reshape(scores, &[1, count])?);
    let scores = kept.gather(site, scores)?;
    Ok([kept.output(site, indexes, &[most])?, kept.output(site, scores, &[most])?, kept.count])
}

fn option(site: &Site<'_>, key: &str) -> Result<f32, Refusal> {
    let value = flexbuffer::number(site.custom_options, key);
    value.map(|value| value as f32).ok_or_else(|| Refusal(format!("its options lack {key}")))
}

fn count_option(site: &Site<'_>, key: &str) -> Result<usize, Refusal> {
    let value = option(site, key)?;
    ensure!((1.0..=1e6).contains(&value), "its {key}, {value}, is out of range");
    Ok(value as usize)
}

fn suppression(site: &Site<'_>, most_per_class: usize) -> Result<Op, Refusal> {
    // A box with just the lowest score counts too.
    let score_threshold = option(site, "nms_score_threshold")?.next_down();
    let iou_threshold = option(site, "nms_iou_threshold")?;
    Ok(Op::NonMaxSuppression { most_per_class, iou_threshold, score_threshold })
}

/// Takes box encodings `[1, N, 4 or more]`, scores `[1, N, classes]` that may start with one for the
/// background, and anchors `[N, 4]`. Gives boxes, classes, scores and their number, all as floats.
fn post_process(site: &mut Site<'_>) -> Converted {
    let (most, classes) =
        (count_option(site, "max_detections")?, count_option(site, "num_classes")?);
    let [batch, _, columns] = site.dims(1)?;
    let fits = batch == 1 && matches!(columns.checked_sub(classes), Some(0 | 1));
    ensure!(
        fits,
        "{} must be one picture's scores for {classes} classes",
        site.graph[site.input(1)?]
    );
    let (boxes, scores) =
        (decode_boxes(site)?, site.span(site.input(1)?, 2, columns - classes, classes)?);
    let per_box = count_option(site, "max_classes_per_detection").unwrap_or(1);
    let (kept, found) = match option(site, "use_regular_nms").unwrap_or(0.0) {
        0.0 => by_best_class(site, boxes, scores, most, per_box)?,
        _ => class_by_class(site, boxes, scores, most)?,
    };
    let (rows, [boxes, classes, scores]) = (most * per_box, found);
    let (classes, count) = (site.cast(classes, DType::F32)?, site.cast(kept.count, DType::F32)?);
    Ok(vec![
        kept.output(site, boxes, &[1, rows, 4])?,
        kept.output(site, classes, &[1, rows])?,
        kept.output(site, scores, &[1, rows])?,
        site.graph.reshape(count, &[1])?,
    ])
}

/// From offsets of each anchor's centre and the logarithm of its size, to corners.
fn decode_boxes(site: &mut Site<'_>) -> Added {
    let ([_, _, _], [_, _]) = (site.dims(0)?, site.dims(2)?);
    let anchors = site.floats(2)?;
    let (anchor_centres, anchor_sizes) =
        (site.span(anchors, 1, 0, 2)?, site.span(anchors, 1, 2, 2)?);
    let mut scaled_pair = |start: usize, keys: [&str; 2]| -> Added {
        let stored = site.span(site.input(0)?, 2, start, 2)?;
        let scales = [option(site, keys[0])?, option(site, keys[1])?];
        let (encoded, scales) =
            (site.graph.dequantized(stored)?, site.graph.constant(&[2], &scales)?);
        site.binary(BinaryOp::Div, encoded, scales)
    };
    let (offsets, logs) =
        (scaled_pair(0, ["y_scale", "x_scale"])?, scaled_pair(2, ["h_scale", "w_scale"])?);
    let offsets = site.binary(BinaryOp::Mul, offsets, anchor_sizes)?;
    let centres = site.binary(BinaryOp::Add, offsets, anchor_centres)?;
    let (growth, halves) =
        (site.unary(UnaryOp::Exp, logs)?, site.with(BinaryOp::Mul, anchor_sizes, 0.5)?);
    let halves = site.binary(BinaryOp::Mul, growth, halves)?;
    let corners = [
        site.binary(BinaryOp::Sub, centres, halves)?,
        site.binary(BinaryOp::Add, centres, halves)?,
    ];
    site.graph.apply(Op::Concat { axis: 2 }, &corners)
}

/// What was kept, and the boxes, classes and scores of its rows.
type Detections = Result<(Kept, [TensorId; 3]), Refusal>;

/// Suppresses once, on each box's best score. Only those and the kept boxes' scores become floats.
fn by_best_class(
    site: &mut Site<'_>,
    boxes: TensorId,
    scores: TensorId,
    most: usize,
    per_box: usize,
) -> Detections {
    let best = site.graph.apply(Op::Reduce { op: ReduceOp::Max, axes: vec![2] }, &[scores])?;
    let best = site.graph.dequantized(best)?;
    let best = site.graph.reshape(best, &[1, 1, site.graph[best].elements()])?;
    let kept = Kept::new(site, suppression(site, most)?, boxes, best)?;

    let (k, scores) = (per_box.min(site.graph[scores].channels()), kept.gather(site, scores)?);
    let top = site.graph.apply_all(Op::TopK { k, largest: true }, &[scores], None)?;
    let (boxes, rows) = (kept.gather(site, boxes)?, site.graph[kept.rows].shape[0]);
    let boxes = site.graph.reshape(boxes, &[1, rows, 1, 4])?;
    let boxes = site.graph.apply(Op::Expand(vec![1, rows, k, 4]), &[boxes])?;
    let mut found = [boxes, top[1], site.graph.dequantized(top[0])?];
    for values in &mut found {
        let mut amounts = vec![(0, 0); site.graph[*values].rank()];
        amounts[2].1 = per_box - k;
        *values = site.pad(*values, amounts)?;
    }
    Ok((kept, found))
}

/// Suppresses within each class, and keeps the best of them all.
fn class_by_class(
    site: &mut Site<'_>,
    boxes: TensorId,
    scores: TensorId,
    most: usize,
) -> Detections {
    let per_class = count_option(site, "detections_per_class").unwrap_or(100).min(most);
    let scores = site.transpose(scores, &[0, 2, 1])?;
    let scores = site.graph.dequantized(scores)?;
    let all = Kept::new(site, suppression(site, per_class)?, boxes, scores)?;

    let scores = site.graph.apply(Op::GatherNd { batch_axes: 0 }, &[scores, all.rows])?;
    let scores = all.masked(site, scores, f32::NEG_INFINITY)?;
    let len = site.graph[scores].elements();
    let (scores, k) = (site.graph.reshape(scores, &[len])?, most.min(len));
    let top = site.graph.apply_all(Op::TopK { k, largest: true }, &[scores], None)?;
    let kept = Kept {
        rows: site.graph.apply(Op::Gather { axis: 0, batch_axes: 0 }, &[all.rows, top[1]])?,
        count: site.with(BinaryOp::Min, all.count, k as f32)?,
    };
    let found = [kept.gather(site, boxes)?, kept.column(site, 1)?, top[0]];
    Ok((kept, found))
}
