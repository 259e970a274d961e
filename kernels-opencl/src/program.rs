//! The programs: each is one kernel, made from a `.cl` file and some definitions.

use std::fmt;

use pellet_runtime::DType::{self, F32, I8, I16, I32, I64, U8};

use crate::Style;
use crate::header::{HEADER, define};
use crate::signal::{FftStep, POINT_BYTES, SignalStep};
use crate::supported::{COMMON_FUNCTIONS, LINKED_FUNCTIONS, RARE_FUNCTIONS};
use crate::tiled::{Tiling, Weights};

/// The name of every program's kernel.
pub const ENTRY_POINT: &std::ffi::CStr = c"run";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Conv,
    Depthwise,
    Dense,
}

/// The functions of `normalize.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Normalization {
    Softmax,
    LogSoftmax,
    L2,
}

/// The functions of `convert.cl`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Conversion {
    Lookup,
    FlipSign,
    Quantize,
    Dequantize,
    Requantize,
    Curve,
    InverseRoot,
}

/// Which program, and its variant. A `DType` is that of the input, and a bare number is the bytes in an
/// element of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Layer { family: Family, dtype: DType, has_offset: bool },
    Tile { family: Family, lanes: u32, pixels: u32, reads_quads: bool },
    Pool(DType),
    Mean(DType),
    Softmax,
    Normalize(Normalization, DType, u32),
    CopyWords,
    CopyBytes,
    Same(u32),
    Binary(DType),
    Add,
    Arithmetic(DType),
    Compare(DType),
    Select(u32),
    Unary { is_rare: bool },
    Cast { bytes: u32, has_native_half: bool },
    Convert(Conversion, u32),
    Reduce(DType),
    Rank(DType),
    Ranked(u32),
    MatMul(DType),
    Gather(u32),
    Scatter(DType),
    Resample,
    Nearest(u32),
    Bilinear(DType),
    Lstm { dtype: DType, is_cell: bool },
    Suppression,
    Image(u32),
    Signal(SignalStep),
    Fft(FftStep, DType),
    FftPass { radix: u32, dtype: DType },
    TiledLayer(Tiling),
    // The rest are run by teams, and end in the size of their work-group.
    Chain(u32),
    TeamMean(DType, u32),
    TeamReduce(DType, u32),
    TeamSoftmax(u32),
    TeamNormalize(Normalization, DType, u32, u32),
}

/// One kernel in one form. Blobs that need the same one share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Program(pub(crate) Kind);

macro_rules! files {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../cl/", $name, ".cl"))),*)
    };
}

/// The text of a program, and the macros that select its variant.
struct Recipe {
    text: &'static str,
    /// The bytes in each result, if the text defines an `element` and not a kernel.
    element_bytes: Option<u32>,
    definitions: Vec<(String, String)>,
}

/// Macros that C expressions use, and that are therefore defined as 0 where a recipe omits them.
const SWITCHES: [&str; 8] = [
    "DENSE",
    "DEPTHWISE",
    "OFFSET",
    "NATIVE_HALF",
    "GROUP",
    "Weights_Blocks",
    "Weights_Plain",
    "Weights_Matrix",
];

fn kernel(text: &'static str) -> Recipe {
    Recipe { text, element_bytes: None, definitions: Vec::new() }
}

fn elements(text: &'static str, bytes: u32) -> Recipe {
    Recipe { element_bytes: Some(bytes), ..kernel(text) }.with("OUT_BYTES", bytes)
}

/// For results of the input's type.
fn typed(text: &'static str, dtype: DType) -> Recipe {
    elements(text, dtype.size() as u32).of(dtype)
}

impl Recipe {
    fn with(self, name: &str, value: impl Into<u32>) -> Self {
        self.with_text(name, value.into().to_string())
    }

    fn with_text(mut self, name: &str, text: String) -> Self {
        self.definitions.push((name.into(), text));
        self
    }

    /// Defines a macro that applies its argument to the name of each choice.
    fn with_each(self, name: &str, choices: &[impl fmt::Debug]) -> Self {
        let cases = choices.iter().map(|choice| format!("CASE({choice:?}) "));
        self.with_text(&format!("{name}(CASE)"), cases.collect())
    }

    /// The form of a text that teams run, which is a whole kernel.
    fn in_teams(self, group: u32) -> Self {
        Self { element_bytes: None, ..self }
            .with("GROUP", group)
            .with("COLUMNS", Style::columns(group))
    }

    fn of(self, dtype: DType) -> Self {
        self.with("IN", dtype as u8)
    }

    fn in_family(self, family: Family) -> Self {
        self.with("DENSE", family == Family::Dense).with("DEPTHWISE", family == Family::Depthwise)
    }
}

impl Kind {
    /// The bytes in each result, if the program is an `element` function inside `each_element.cl`.
    pub fn element_bytes(self) -> Option<u32> {
        self.recipe().element_bytes
    }

    fn recipe(self) -> Recipe {
        match self {
            Self::Layer { family, dtype, has_offset } => {
                let text = files!("common/fixed_point", "common/window", "layer");
                typed(text, dtype).in_family(family).with("OFFSET", has_offset)
            }
            Self::Tile { family, lanes, pixels, reads_quads } => {
                let tile = kernel(files!("common/window", "tile")).in_family(family);
                tile.with("LANES", lanes).with("PIXELS", pixels).with("QUADS", reads_quads)
            }
            Self::Pool(dtype) | Self::Mean(dtype) => {
                let text = files!("common/fixed_point", "common/window", "common/team", "pool");
                typed(text, dtype).with("MEAN", self == Self::Mean(dtype))
            }
            Self::Softmax => kernel(files!("common/maths", "common/team", "softmax")),
            Self::Normalize(function, dtype, bytes) => {
                let text =
                    files!("common/fixed_point", "common/curves", "common/team", "normalize");
                elements(text, bytes).of(dtype).with(&format!("Normalization_{function:?}"), true)
            }
            Self::CopyWords => kernel(files!("copy")).with("WORDS", true),
            Self::CopyBytes => elements(files!("copy"), 1),
            Self::Same(bytes) => elements(files!("same", "common/move_element"), bytes),
            Self::Binary(dtype) => typed(files!("common/maths", "common/number", "binary"), dtype),
            Self::Add => Self::Arithmetic(I8).recipe().with("ADD_ONLY", true),
            Self::Arithmetic(dtype) => typed(files!("common/fixed_point", "arithmetic"), dtype),
            Self::Compare(dtype) => {
                elements(files!("common/maths", "common/number", "compare"), 1).of(dtype)
            }
            Self::Select(bytes) => elements(files!("select", "common/move_element"), bytes),
            Self::Unary { is_rare } => {
                let functions = if is_rare { RARE_FUNCTIONS } else { COMMON_FUNCTIONS };
                let text = files!("common/maths", "common/angles", "common/functions", "unary");
                elements(text, 4).with_each("EACH_FUNCTION", functions)
            }
            Self::Cast { bytes, has_native_half } => {
                elements(files!("common/half", "cast"), bytes).with("NATIVE_HALF", has_native_half)
            }
            Self::Convert(function, bytes) => {
                let text = files!("common/fixed_point", "common/curves", "convert");
                elements(text, bytes).with(&format!("Conversion_{function:?}"), true)
            }
            Self::Reduce(dtype) => {
                kernel(files!("common/maths", "common/number", "common/team", "reduce")).of(dtype)
            }
            Self::Rank(dtype) => kernel(files!("common/maths", "common/number", "top_k")).of(dtype),
            Self::Ranked(bytes) => {
                elements(files!("top_k", "common/move_element"), bytes).with("VALUES", true)
            }
            Self::MatMul(dtype) => typed(files!("common/fixed_point", "matmul"), dtype),
            Self::Gather(bytes) => elements(files!("index", "common/move_element"), bytes),
            Self::Scatter(dtype) => kernel(files!("common/maths", "common/number", "index"))
                .of(dtype)
                .with("SCATTER", true),
            Self::Resample => elements(files!("resample"), 4),
            Self::Nearest(bytes) => {
                elements(files!("resample", "common/move_element"), bytes).with("NEAREST", true)
            }
            Self::Bilinear(dtype) => typed(files!("bilinear"), dtype),
            Self::Lstm { dtype, is_cell } => {
                let text = files!("common/fixed_point", "common/curves", "lstm");
                let bytes = if is_cell { 2 } else { dtype.size() as u32 };
                elements(text, bytes).of(dtype).with("CELL", is_cell)
            }
            Self::Suppression => kernel(files!("suppression")),
            Self::Image(bytes) => elements(files!("image"), bytes),
            Self::Signal(step) => {
                let text = files!("common/fixed_point", "signal");
                let recipe = step.element_bytes().map_or(kernel(text), |it| elements(text, it));
                recipe.with(&format!("SignalStep_{step:?}"), true)
            }
            Self::Fft(step, dtype) => {
                let gives_points = !matches!(step, FftStep::Split | FftStep::Samples);
                let bytes = if gives_points { POINT_BYTES } else { dtype.size() as u32 };
                let recipe = elements(files!("common/fixed_point", "fft"), bytes);
                recipe.of(dtype).with(&format!("FftStep_{step:?}"), true)
            }
            Self::FftPass { radix, dtype } => {
                kernel(files!("common/fixed_point", "fft")).of(dtype).with("RADIX", radix)
            }
            Self::TiledLayer(tile) => tiled_layer(tile),
            Self::Chain(group) => {
                let text = files!(
                    "common/maths",
                    "common/angles",
                    "common/functions",
                    "common/team",
                    "common/links",
                    "chain"
                );
                kernel(text).with_each("EACH_LINKED_FUNCTION", LINKED_FUNCTIONS).in_teams(group)
            }
            Self::TeamMean(dtype, group) => Self::Mean(dtype).recipe().in_teams(group),
            Self::TeamReduce(dtype, group) => Self::Reduce(dtype).recipe().in_teams(group),
            Self::TeamSoftmax(group) => Self::Softmax.recipe().in_teams(group),
            Self::TeamNormalize(function, dtype, bytes, group) => {
                Self::Normalize(function, dtype, bytes).recipe().in_teams(group)
            }
        }
    }

    /// The size that its work-groups must have, or 0 if any will do.
    fn group(self) -> u32 {
        match self {
            Self::TiledLayer(Tiling { group, .. })
            | Self::Chain(group)
            | Self::TeamMean(_, group)
            | Self::TeamReduce(_, group)
            | Self::TeamSoftmax(group)
            | Self::TeamNormalize(.., group) => group,
            _ => 0,
        }
    }
}

fn tiled_layer(tile: Tiling) -> Recipe {
    let text = match tile.dtype {
        F32 => files!(
            "common/maths",
            "common/angles",
            "common/functions",
            "common/window",
            "common/team",
            "common/links",
            "tiled/tile",
            "tiled/float",
            "tiled/layer"
        ),
        _ => files!(
            "common/fixed_point",
            "common/window",
            "common/team",
            "tiled/tile",
            "tiled/int8",
            "tiled/layer"
        ),
    };
    let layout = match tile.weights {
        Weights::Depthwise => "DEPTHWISE".into(),
        other => format!("Weights_{other:?}"),
    };
    let recipe = kernel(text).of(tile.dtype).with(&layout, true).with("OFFSET", tile.has_offset);
    let recipe = recipe.with("LANES", tile.lanes).with("PIXELS", tile.pixels);
    let recipe = recipe.with("ALIGNED", tile.is_aligned).in_teams(tile.group);
    recipe.with_each("EACH_LINKED_FUNCTION", crate::supported::after_tiles(tile.group))
}

impl Program {
    /// Its whole OpenCL C text, which needs no build option.
    pub fn source(self) -> String {
        let Recipe { text, element_bytes, definitions } = self.0.recipe();
        let is_unset = |name: &&str| definitions.iter().all(|(defined, _)| defined != name);
        let unset = SWITCHES.into_iter().filter(is_unset).map(|name| define(name, 0));
        let set = definitions.iter().map(|(name, value)| define(name, value));
        let source = set.chain(unset).collect::<String>() + &HEADER;
        let frame = element_bytes.map_or("", |_| files!("common/each_element"));
        source + files!("common/stage", "common/wide", "common/division") + text + frame
    }

    /// A hash of its source, which names what was compiled from it.
    pub fn key(self) -> u64 {
        xxhash_rust::xxh64::xxh64(self.source().as_bytes(), 0)
    }

    /// The work-items that a group should have, where the device allows that many.
    pub fn group_size(self, style: Style) -> usize {
        match (self.0, style) {
            (kind, _) if self.needs_whole_groups() => kind.group() as usize,
            (Kind::Tile { .. } | Kind::TiledLayer(_), Style::Cpu) => 8,
            _ => 64,
        }
    }

    /// Whether its groups must have just that size, because they share local memory.
    pub fn needs_whole_groups(self) -> bool {
        self.0.group() > 0
    }

    /// Whether it can stop a run.
    pub(crate) fn can_fault(self) -> bool {
        use Kind::{Arithmetic, Binary, Gather, Reduce, Scatter};
        matches!(
            self.0,
            Binary(I32 | I64) | Reduce(I32 | I64) | Arithmetic(_) | Gather(_) | Scatter(_)
        )
    }

    /// Every program that a plan in [`Style::SmallGpu`] can use.
    pub fn all() -> Vec<Self> {
        use Conversion::{Curve, Dequantize, FlipSign, InverseRoot, Lookup, Quantize, Requantize};
        use Kind::*;
        use Normalization::{L2, LogSoftmax};
        let mut kinds = vec![Softmax, CopyWords, CopyBytes, Add, Resample, Suppression, Rank(I8)];
        kinds.extend([Normalize(LogSoftmax, I8, 1), Normalize(L2, I8, 1), MatMul(F32)]);
        let softmaxes = [(I8, 1), (I8, 2), (I16, 2)];
        kinds.extend(softmaxes.map(|(from, to)| Normalize(Normalization::Softmax, from, to)));
        kinds.extend([Convert(Lookup, 1), Convert(FlipSign, 1), Convert(Curve, 2)]);
        kinds.extend([Convert(Dequantize, 4), Same(1), Same(2), Ranked(1), Ranked(4), Ranked(8)]);
        kinds.extend([Convert(InverseRoot, 2), Gather(1), Gather(4), Nearest(1), Nearest(4)]);
        kinds.extend([false, true].map(|is_rare| Unary { is_rare }));
        for family in [Family::Conv, Family::Depthwise, Family::Dense] {
            let formats = [(F32, false), (I8, false), (I8, true), (I16, false)];
            kinds.extend(formats.map(|(dtype, has_offset)| Layer { family, dtype, has_offset }));
        }
        kinds.extend([F32, I8, U8, I16].into_iter().flat_map(|it| [Pool(it), Mean(it)]));
        for dtype in [F32, I32, I64] {
            kinds.extend([Binary, Compare, Reduce, Rank, Scatter].map(|kind| kind(dtype)));
        }
        for dtype in [I8, I16] {
            kinds.extend([Arithmetic, MatMul, Bilinear].map(|kind| kind(dtype)));
            kinds.extend([false, true].map(|is_cell| Lstm { dtype, is_cell }));
        }
        for bytes in [1, 2, 4, 8] {
            kinds.extend([Select(bytes), Cast { bytes, has_native_half: false }]);
        }
        for bytes in [1, 2, 4] {
            kinds.extend([Convert(Quantize, bytes), Convert(Requantize, bytes)]);
            kinds.push(Image(bytes));
        }
        kinds.extend(crate::signal::kinds());
        let group = Style::SmallGpu.group();
        let in_teams = |kind: &Kind| match *kind {
            Softmax => Some(TeamSoftmax(group)),
            Mean(dtype) => Some(TeamMean(dtype, group)),
            Reduce(dtype) => Some(TeamReduce(dtype, group)),
            Normalize(function, from, to) => Some(TeamNormalize(function, from, to, group)),
            _ => None,
        };
        kinds.extend(kinds.iter().filter_map(in_teams).collect::<Vec<_>>());
        kinds.extend(crate::tiled::small_gpu_tiles().map(TiledLayer).chain([Chain(group)]));
        kinds.sort();
        kinds.dedup();
        kinds.into_iter().map(Self).collect()
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}
