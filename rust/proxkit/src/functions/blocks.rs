//! Arrays and Rust tuples of them, as variables.

use std::borrow::Cow;

use ndarray::{Array, ArrayBase, Data, DataMut, Dimension};

use super::{Layout, Variable};
use crate::Real;

/// An `ndarray` array or view of any layout, or a nested tuple of up to six.
pub trait Blocks<T: Real> {
    /// The same structure with owned arrays.
    type Owned;

    /// Its structure.
    fn layout(&self) -> Layout;
    /// Its entries in row-major order, borrowed if they are already so.
    fn entries(&self) -> Cow<'_, [T]>;
    /// The same structure holding `entries`.
    fn holding(&self, entries: Vec<T>) -> Self::Owned;

    /// Its structure and entries together.
    fn variable(&self) -> Variable<'_, T> {
        Variable { layout: self.layout(), data: self.entries() }
    }
}

/// [`Blocks`] that can be written to.
pub trait BlocksMut<T: Real>: Blocks<T> {
    /// Its entries, if they lie in row-major order in one piece.
    fn entries_mut(&mut self) -> Option<&mut [T]> {
        None
    }
    /// Fills it from the front of `entries`, and returns the rest.
    fn fill_from<'a>(&mut self, entries: &'a [T]) -> &'a [T];
}

impl<T: Real, S: Data<Elem = T>, D: Dimension> Blocks<T> for ArrayBase<S, D> {
    type Owned = Array<T, D>;

    fn layout(&self) -> Layout {
        Layout::array(self.shape())
    }
    fn entries(&self) -> Cow<'_, [T]> {
        let gathered = || self.as_standard_layout().into_owned().into_raw_vec_and_offset().0.into();
        self.as_slice().map_or_else(gathered, Cow::Borrowed)
    }
    fn holding(&self, entries: Vec<T>) -> Self::Owned {
        Array::from_shape_vec(self.raw_dim(), entries).expect("as many entries as the layout has")
    }
}

impl<T: Real, S: DataMut<Elem = T>, D: Dimension> BlocksMut<T> for ArrayBase<S, D> {
    fn entries_mut(&mut self) -> Option<&mut [T]> {
        self.as_slice_mut()
    }
    fn fill_from<'a>(&mut self, entries: &'a [T]) -> &'a [T] {
        let (own, rest) = entries.split_at(self.len());
        self.iter_mut().zip(own).for_each(|(entry, &value)| *entry = value);
        rest
    }
}

macro_rules! tuples {
    ($(($($block:ident $index:tt),+))+) => {$(
        impl<T: Real, $($block: Blocks<T>),+> Blocks<T> for ($($block,)+) {
            type Owned = ($($block::Owned,)+);

            fn layout(&self) -> Layout {
                Layout::Tuple(vec![$(self.$index.layout()),+])
            }
            fn entries(&self) -> Cow<'_, [T]> {
                [$(self.$index.entries()),+].concat().into()
            }
            fn holding(&self, entries: Vec<T>) -> Self::Owned {
                let layout = self.layout();
                let ranges: Vec<_> = layout.blocks().map(|(_, range)| range).collect();
                ($(self.$index.holding(entries[ranges[$index].clone()].to_vec()),)+)
            }
        }

        impl<T: Real, $($block: BlocksMut<T>),+> BlocksMut<T> for ($($block,)+) {
            fn fill_from<'a>(&mut self, mut entries: &'a [T]) -> &'a [T] {
                $(entries = self.$index.fill_from(entries);)+
                entries
            }
        }
    )+};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

/// For tuples whose structure is known only at run time.
impl<T: Real> Blocks<T> for Variable<'_, T> {
    type Owned = Variable<'static, T>;

    fn layout(&self) -> Layout {
        self.layout.clone()
    }
    fn entries(&self) -> Cow<'_, [T]> {
        Cow::Borrowed(&self.data)
    }
    fn holding(&self, entries: Vec<T>) -> Self::Owned {
        Variable { layout: self.layout(), data: entries.into() }
    }
}
