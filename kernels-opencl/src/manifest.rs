//! The launches that do the work of each kernel ID.
//!
//! Unless a function here says otherwise, a kernel's operands are the stage's own, in their order.

use pellet_kernels_cpu::cast::CastParams;
use pellet_kernels_cpu::compare::SelectParams;
use pellet_kernels_cpu::elementwise::Types;
use pellet_kernels_cpu::id;
use pellet_kernels_cpu::image::{self, ImageParams};
use pellet_kernels_cpu::index::IndexParams;
use pellet_kernels_cpu::lstm::LstmParams;
use pellet_kernels_cpu::reduce::TopKParams;
use pellet_kernels_cpu::resample::ResampleParams;
use pellet_kernels_cpu::suppression::SuppressionParams;
use pellet_kernels_cpu::unary::UnaryParams;
use pellet_runtime::DType::{self, Bf16, F16, F32, I8, I16, I32, I64, U8};
use pellet_runtime::kernel::{Fault, Stage};
use zerocopy::FromBytes;

use crate::appendix::Appendix;
use crate::launch::{Arguments, Launch, OUTPUT, View};
use crate::program::{Conversion, Family, Kind, Normalization};
use crate::tiled::TiledLayer;
use crate::{Style, layers, moves, supported};

/// A stage that has passed its CPU kernel's check.
pub struct Job<'a> {
    pub stage: Stage<'a>,
    pub arguments: Arguments,
    /// All its inputs, which may be more than a kernel takes.
    pub inputs: Vec<View>,
    pub outputs: Vec<View>,
    pub style: Style,
}

impl Job<'_> {
    pub fn launches(&self, appendix: &mut Appendix) -> Result<Vec<Launch>, Fault> {
        let kernel = self.stage.record().kernel;
        supported::check(kernel, self.stage.params()?)?;
        if let Some(layer) = TiledLayer::of(self) {
            return Ok(vec![layer.launch(self.arguments, appendix)]);
        }
        if let Some(launches) = self.signal(appendix) {
            return launches;
        }
        match kernel {
            id::COPY => moves::launches(&self.stage, &self.arguments, &self.inputs),
            id::TOP_K_I8 => self.top_k(I8),
            id::TOP_K_F32 => self.top_k(F32),
            id::TOP_K_I32 => self.top_k(I32),
            id::TOP_K_I64 => self.top_k(I64),
            id::REDUCE_F32 => self.reduce(F32),
            id::REDUCE_I32 => self.reduce(I32),
            id::REDUCE_I64 => self.reduce(I64),
            id::SCATTER_F32 => self.scatter(F32),
            id::SCATTER_I32 => self.scatter(I32),
            id::SCATTER_I64 => self.scatter(I64),
            id::NON_MAX_SUPPRESSION_F32 => self.suppression(),
            id::LSTM_I8 => self.lstm(I8),
            id::LSTM_I16 => self.lstm(I16),
            _ => self.only_launch().map(|launch| vec![launch]),
        }
    }

    fn only_launch(&self) -> Result<Launch, Fault> {
        let Self { stage, arguments, style, .. } = self;
        match stage.record().kernel {
            id::CONV_F32_BLOCKED => layers::blocked(stage, arguments, Family::Conv, *style),
            id::DENSE_F32_BLOCKED => layers::blocked(stage, arguments, Family::Dense, *style),
            id::DEPTHWISE_F32 => layers::depthwise(stage, arguments, *style),
            id::SOFTMAX_F32 => self.softmax(),
            id::SOFTMAX_I8 => self.normalize(Normalization::Softmax, I8, 1),
            id::SOFTMAX_I8_I16 => self.normalize(Normalization::Softmax, I8, 2),
            id::SOFTMAX_I16 => self.normalize(Normalization::Softmax, I16, 2),
            id::LOG_SOFTMAX_I8 => self.normalize(Normalization::LogSoftmax, I8, 1),
            id::L2_NORMALIZE_I8 => self.normalize(Normalization::L2, I8, 1),
            id::MEAN_I8 => self.mean(I8),
            id::MEAN_U8 => self.mean(U8),
            id::MEAN_I16 => self.mean(I16),
            id::MEAN_F32 => self.mean(F32),
            kernel if image::planes(kernel).is_some() => self.image(),
            _ => arguments.each_element(self.element_kind()?),
        }
    }

    /// The program of a stage whose elements are computed one by one.
    fn element_kind(&self) -> Result<Kind, Fault> {
        let layer = |family, dtype| Kind::Layer { family, dtype, has_offset: false };
        let offset = |family| Kind::Layer { family, dtype: I8, has_offset: true };
        Ok(match self.stage.record().kernel {
            id::CONV_I8 => layer(Family::Conv, I8),
            id::CONV_I16 => layer(Family::Conv, I16),
            id::CONV_F32 => layer(Family::Conv, F32),
            id::DEPTHWISE_I8 => layer(Family::Depthwise, I8),
            id::DEPTHWISE_I16 => layer(Family::Depthwise, I16),
            id::DENSE_I8 => layer(Family::Dense, I8),
            id::DENSE_I16 => layer(Family::Dense, I16),
            id::DENSE_F32 => layer(Family::Dense, F32),
            id::CONV_OFFSET_I8 => offset(Family::Conv),
            id::DEPTHWISE_OFFSET_I8 => offset(Family::Depthwise),
            id::DENSE_OFFSET_I8 => offset(Family::Dense),
            id::POOL_I8 => Kind::Pool(I8),
            id::POOL_U8 => Kind::Pool(U8),
            id::POOL_I16 => Kind::Pool(I16),
            id::POOL_F32 => Kind::Pool(F32),
            id::ADD_I8 => Kind::Add,
            id::MUL_I8 | id::ARITHMETIC_I8 => Kind::Arithmetic(I8),
            id::ARITHMETIC_I16 => Kind::Arithmetic(I16),
            id::BINARY_F32 => Kind::Binary(F32),
            id::BINARY_I32 => Kind::Binary(I32),
            id::BINARY_I64 => Kind::Binary(I64),
            id::COMPARE_F32 => Kind::Compare(F32),
            id::COMPARE_I32 => Kind::Compare(I32),
            id::COMPARE_I64 => Kind::Compare(I64),
            id::SELECT => Kind::Select(self.head::<SelectParams>()?.size),
            id::UNARY_F32 => {
                let function = self.head::<UnaryParams>()?.function;
                Kind::Unary { is_rare: supported::lists(supported::RARE_FUNCTIONS, function) }
            }
            id::CAST => self.cast()?,
            id::LOOKUP_8 => Kind::Convert(Conversion::Lookup, 1),
            id::FLIP_SIGN_8 => Kind::Convert(Conversion::FlipSign, 1),
            id::CURVE_I16 => Kind::Convert(Conversion::Curve, 2),
            id::INVERSE_ROOT_I16 => Kind::Convert(Conversion::InverseRoot, 2),
            id::QUANTIZE => self.convert(Conversion::Quantize)?,
            id::DEQUANTIZE => self.convert(Conversion::Dequantize)?,
            id::REQUANTIZE => self.convert(Conversion::Requantize)?,
            id::MATMUL_F32 => Kind::MatMul(F32),
            id::MATMUL_I8 => Kind::MatMul(I8),
            id::MATMUL_I16 => Kind::MatMul(I16),
            id::GATHER => Kind::Gather(self.moved_bytes(self.head::<IndexParams>()?.slice)),
            id::RESAMPLE_F32 => Kind::Resample,
            id::RESAMPLE_NEAREST => {
                Kind::Nearest(self.moved_bytes(self.head::<ResampleParams>()?.channels))
            }
            id::BILINEAR_I8 => Kind::Bilinear(I8),
            id::BILINEAR_I16 => Kind::Bilinear(I16),
            _ => return Err(Fault::Mismatch),
        })
    }

    /// The start of the parameter record.
    pub fn head<T: FromBytes>(&self) -> Result<T, Fault> {
        supported::head(self.stage.params()?)
    }

    /// The bytes to copy at a time: 4 if the operands and pieces of this size allow it, and else 1.
    fn moved_bytes(&self, piece: u32) -> u32 {
        let (input, output) = (self.arguments.operands[0], self.arguments.output());
        if piece.is_multiple_of(4) && input.is_aligned(4) && output.is_aligned(4) { 4 } else { 1 }
    }

    fn cast(&self) -> Result<Kind, Fault> {
        let (from, to) = self.stage.params::<CastParams>()?.dtypes()?;
        let is_half = [from, to].iter().any(|dtype| matches!(dtype, F16 | Bf16));
        let has_native_half = is_half && matches!(self.style, Style::Cpu | Style::LargeGpu);
        Ok(Kind::Cast { bytes: to.size() as u32, has_native_half })
    }

    fn convert(&self, function: Conversion) -> Result<Kind, Fault> {
        let to = DType::from_code(self.head::<Types>()?.to as u8).ok_or(Fault::Mismatch)?;
        Ok(Kind::Convert(function, to.size() as u32))
    }

    /// The tables of taps have the same places however many planes come before them.
    fn image(&self) -> Result<Launch, Fault> {
        let [.., columns, rows] = self.inputs[..] else { return Err(Fault::Mismatch) };
        let [columns, rows] = [columns, rows].map(|table| View { pitch: table.row_bytes, ..table });
        let arguments = Arguments { extra: self.stage.record().kernel.0.into(), ..self.arguments };
        let bytes = self.head::<ImageParams>()?.dtype()?.size() as u32;
        arguments.with(3, columns).with(4, rows).each_element(Kind::Image(bytes))
    }

    /// The values are looked up afterwards, as they may be narrower than a word.
    fn top_k(&self, dtype: DType) -> Result<Vec<Launch>, Fault> {
        let TopKParams { slabs, k, .. } = self.head()?;
        let columns = self.arguments.output().rows * slabs.outer * slabs.inner;
        let mut launches =
            self.arguments.sliced(Kind::Rank(dtype), columns, (slabs.count, k), self.style);
        if self.stage.outputs().len() > 1 {
            let [.., indexes, values, _] = self.arguments.operands;
            let arguments = self.arguments.with(1, indexes).with(OUTPUT, values);
            launches.push(arguments.each_element(Kind::Ranked(dtype.size() as u32))?);
        }
        Ok(launches)
    }

    fn scatter(&self, dtype: DType) -> Result<Vec<Launch>, Fault> {
        let (IndexParams { slice, tuples, .. }, output) = (self.head()?, self.arguments.output());
        let extra = output.row_bytes / dtype.size() as u32 / slice;
        let arguments = Arguments { extra, ..self.arguments };
        Ok(arguments.sliced(
            Kind::Scatter(dtype),
            output.rows * slice,
            (extra + tuples, 1),
            self.style,
        ))
    }

    fn suppression(&self) -> Result<Vec<Launch>, Fault> {
        let SuppressionParams { pictures, classes, boxes, most_per_class, .. } = self.head()?;
        let steps = pictures * classes * most_per_class;
        Ok(self.arguments.sliced(Kind::Suppression, 1, (steps, boxes), self.style))
    }

    /// Two launches for each step, and one that keeps the last hidden state. Where steps' results meet
    /// inside a word, each is kept, so that the next step does not read a word that it writes.
    fn lstm(&self, dtype: DType) -> Result<Vec<Launch>, Fault> {
        let steps = self.stage.params::<LstmParams>()?.steps;
        let [input, mut hidden, mut cells, .., output, last_hidden, last_cells] =
            self.arguments.operands;
        let mut launches = Vec::new();
        for step in 0..steps {
            let arguments = self.arguments.with(0, input.every(steps, step)).with(1, hidden);
            hidden = output.every(steps, step);
            for (is_cell, result) in [(true, last_cells), (false, hidden)] {
                let half = arguments.with(2, cells).with(OUTPUT, result);
                launches.push(half.each_element(Kind::Lstm { dtype, is_cell })?);
                cells = last_cells;
            }
            if step + 1 == steps || !output.is_aligned(4) {
                let keep = self.arguments.with(0, hidden).with(OUTPUT, last_hidden);
                launches.push(keep.each_element(Kind::Same(dtype.size() as u32))?);
                hidden = last_hidden;
            }
        }
        Ok(launches)
    }
}
