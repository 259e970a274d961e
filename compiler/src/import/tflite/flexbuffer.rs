//! Reads numbers from a FlexBuffers map, in which custom operators keep their options.

const INTEGER: u8 = 1;
const UNSIGNED: u8 = 2;
const FLOAT: u8 = 3;
const MAP: u8 = 9;
const BOOL: u8 = 26;

/// The number under `key`, if `bytes` are a map that has one.
pub fn number(bytes: &[u8], key: &str) -> Option<f64> {
    let unsigned = |at: usize, width: usize| {
        let field = bytes.get(at..)?.get(..width).filter(|_| (1..=8).contains(&width))?;
        Some(field.iter().rev().fold(0u64, |value, &byte| value << 8 | u64::from(byte)))
    };
    let follow = |at: usize, width| at.checked_sub(unsigned(at, width)?.try_into().ok()?);

    // The root comes last, before its type and its width.
    let &[.., packed_type, root_width] = bytes else { return None };
    let root = bytes.len().checked_sub(2 + usize::from(root_width))?;
    let values = follow(root, root_width.into()).filter(|_| packed_type >> 2 == MAP)?;
    let width = 1 << (packed_type & 3);
    // A map's values follow the place of its keys, their width and their number.
    let header = values.checked_sub(3 * width)?;
    let (keys, key_width) =
        (follow(header, width)?, unsigned(header + width, width)?.min(9) as usize);
    let len = usize::try_from(unsigned(header + 2 * width, width)?).ok()?.min(bytes.len());
    let index = (0..len).find(|index| {
        let name = follow(keys + index * key_width, key_width).map_or(&[][..], |at| &bytes[at..]);
        name.split(|&byte| byte == 0).next() == Some(key.as_bytes())
    })?;

    let (bits, unused) = (unsigned(values + index * width, width)?, 64 - 8 * width);
    match (bytes.get(values + len * width + index)? >> 2, width) {
        (INTEGER, _) => Some(((bits << unused) as i64 >> unused) as f64),
        (UNSIGNED | BOOL, _) => Some(bits as f64),
        (FLOAT, 4) => Some(f32::from_bits(bits as u32).into()),
        (FLOAT, 8) => Some(f64::from_bits(bits)),
        _ => None,
    }
}
