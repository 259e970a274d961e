//! The order in which a tensor's axes are stored.

use std::ops::Deref;

/// Stored axis `i` is the tensor's own axis `self[i]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Order(Vec<usize>);

impl Deref for Order {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl Order {
    pub fn plain(rank: usize) -> Self {
        Self((0..rank).collect())
    }

    pub fn is_plain(&self) -> bool {
        self.is_sorted()
    }

    pub fn keeps_last_axis(&self) -> bool {
        self.last().is_none_or(|&axis| axis + 1 == self.len())
    }

    /// Whether a tensor of `shape` has the same bytes in this order as in its own.
    pub fn moves_nothing(&self, shape: &[usize]) -> bool {
        self.iter().filter(|&&axis| shape[axis] > 1).is_sorted()
    }

    pub fn place_of(&self, axis: usize) -> usize {
        self.iter().take_while(|&&own| own != axis).count()
    }

    /// Rearranges a list that has an entry for each of the tensor's own axes.
    pub fn permute<T: Copy>(&self, by_axis: &[T]) -> Vec<T> {
        self.iter().map(|&axis| by_axis[axis]).collect()
    }

    /// With new leading axes up to `rank`.
    pub fn widened(&self, rank: usize) -> Self {
        let added = rank.saturating_sub(self.len());
        Self((0..added).chain(self.iter().map(|axis| axis + added)).collect())
    }

    /// The transpose that takes a tensor stored in this order to `other`.
    pub fn step_to(&self, other: &Self) -> Self {
        Self(other.iter().map(|&axis| self.place_of(axis)).collect())
    }

    /// The order in which the same bytes hold the tensor transposed by `step`.
    pub fn after_transpose(&self, step: &[usize]) -> Self {
        Self(step.to_vec()).step_to(self)
    }

    /// The order in which the same bytes hold the tensor reshaped from `old` to `new`. There is one
    /// if the axes that are merged are stored side by side.
    pub fn after_reshape(&self, old: &[usize], new: &[usize]) -> Option<Self> {
        if old == new {
            return Some(self.clone());
        }
        if self.moves_nothing(old) {
            return Some(Self::plain(new.len()));
        }
        let groups = matching_axes(old, new)?;
        let stored: Vec<_> = self.iter().copied().filter(|&axis| old[axis] > 1).collect();
        let (mut rest, mut order) = (&stored[..], Vec::new());
        while !rest.is_empty() {
            let (merged, split) = groups.iter().find(|(merged, _)| rest.starts_with(merged))?;
            order.extend(split);
            rest = &rest[merged.len()..];
        }
        // An axis of length 1 may go anywhere, so it follows the axis before it.
        for axis in (0..new.len()).filter(|&axis| new[axis] == 1) {
            let before = order.iter().position(|&other| other + 1 == axis);
            order.insert(before.map_or(0, |place| place + 1), axis);
        }
        Some(Self(order))
    }
}

/// The shortest runs of axes, longer than 1, that hold the same elements in two shapes.
fn matching_axes(old: &[usize], new: &[usize]) -> Option<Vec<(Vec<usize>, Vec<usize>)>> {
    let [mut old_axes, mut new_axes] =
        [old, new].map(|shape| (0..shape.len()).filter(move |&axis| shape[axis] > 1));
    let size =
        |shape: &[usize], axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product::<usize>();
    let mut groups = Vec::new();
    while let Some(first) = old_axes.next() {
        let (mut merged, mut split) = (vec![first], Vec::new());
        while size(old, &merged) != size(new, &split) {
            if size(old, &merged) < size(new, &split) {
                merged.push(old_axes.next()?);
            } else {
                split.push(new_axes.next()?);
            }
        }
        groups.push((merged, split));
    }
    Some(groups)
}

#[cfg(test)]
mod tests {
    use super::Order;

    #[test]
    fn a_reshape_keeps_channels_last_unless_it_merges_them_with_pixels() {
        let after = |new: &[usize]| Order(vec![0, 2, 3, 1]).after_reshape(&[1, 6, 4, 5], new);
        assert_eq!(after(&[1, 6, 20]), Some(Order(vec![0, 2, 1])));
        assert_eq!(after(&[2, 3, 4, 5]), Some(Order(vec![2, 3, 0, 1])));
        assert_eq!(after(&[1, 120]), None);
        assert_eq!(after(&[1, 24, 5]), None);
    }
}
