//! Files in the format of Intel's compiler, with arguments and versions but no network.
#![allow(missing_docs, reason = "the names are those of the format")]

use zerocopy::IntoBytes;

const U8: u32 = 8;
pub const I8: u32 = 12;

#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    pub dtype: u32,
    pub shape: Vec<u32>,
    pub takes_strides: bool,
}

pub fn tensor(name: &str, shape: &[u32]) -> Tensor {
    Tensor { name: name.into(), dtype: U8, shape: shape.to_vec(), takes_strides: false }
}

#[derive(Clone)]
pub struct Graph {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    pub architecture: u64,
    pub elf_abi: [u32; 3],
    pub has_profiling: bool,
}

impl Graph {
    pub fn new(inputs: Vec<Tensor>, outputs: Vec<Tensor>) -> Self {
        Self { inputs, outputs, architecture: 4, elf_abi: [1, 2, 2], has_profiling: false }
    }

    /// Inputs `x0`, `x1` and so on, and an output `y`, all of one shape.
    pub fn with_inputs(count: usize, shape: &[u32]) -> Self {
        let inputs = (0..count).map(|index| tensor(&format!("x{index}"), shape));
        Self::new(inputs.collect(), vec![tensor("y", shape)])
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let tensors = |list: &[Tensor]| list.iter().map(Tensor::to_bytes).collect::<Vec<_>>();
        let mut metadata = vec![Vec::new(); 7];
        (metadata[4], metadata[5]) = (tensors(&self.inputs), tensors(&self.outputs));
        metadata[6] = tensors(&vec![tensor("profile", &[64]); self.has_profiling.into()]);
        let note = |owner: &[u8; 4], version: [u32; 3]| {
            [[4_u32, 16, 1].as_bytes(), owner, &[0; 4], version.as_bytes()].concat()
        };
        elf(&[
            (0x8aaa_aaaf, records(&[vec![self.architecture.to_le_bytes().to_vec()]])),
            (7, note(b"GNU\0", self.elf_abi)),
            (7, note(b"MIV\0", [11, 4, 10])),
            (0x8aaa_aaaa, records(&metadata)),
        ])
    }
}

impl Tensor {
    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; 384];
        let mut put = |at: usize, part: &[u8]| bytes[at..at + part.len()].copy_from_slice(part);
        put(72, self.shape.as_bytes());
        put(104, self.name.as_bytes());
        put(368, [self.dtype, self.shape.len() as u32, 0, self.takes_strides.into()].as_bytes());
        bytes
    }
}

fn records(list: &[Vec<Vec<u8>>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (index, elements) in list.iter().enumerate() {
        let (start, data) = (bytes.len() + 32, elements.concat());
        let next = if index + 1 < list.len() { start + data.len() } else { 0 };
        let header = [start, next, elements.len(), elements.first().map_or(0, Vec::len)];
        bytes.extend([header.map(|field| field as u64).as_bytes(), &data].concat());
    }
    bytes
}

fn elf(sections: &[(u32, Vec<u8>)]) -> Vec<u8> {
    let mut file = vec![0; 64 * (1 + sections.len())];
    file[..6].copy_from_slice(b"\x7fELF\x02\x01");
    (file[40], file[60]) = (64, sections.len() as u8);
    for (index, (kind, bytes)) in sections.iter().enumerate() {
        let (header, span) = (64 * (1 + index), [file.len() as u64, bytes.len() as u64]);
        file[header + 4..][..4].copy_from_slice(kind.as_bytes());
        file[header + 24..][..16].copy_from_slice(span.as_bytes());
        file.extend(bytes);
    }
    file
}

/// What the test driver writes to an output of `len` bytes.
pub fn computed(inputs: &[&[u8]], output: u8, len: usize) -> Vec<u8> {
    let term = |at: usize, (index, input): (usize, &&[u8])| {
        input[at % input.len()].wrapping_mul(2 * index as u8 + 3)
    };
    let byte =
        |at| inputs.iter().enumerate().map(|input| term(at, input)).fold(output, u8::wrapping_add);
    (0..len).map(byte).collect()
}
