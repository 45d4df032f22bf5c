//! Variables: an array or a nested tuple of arrays, held as one flat row-major slice.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use ndarray::{ArrayView2, ArrayViewD, ArrayViewMut2, Dimension, IxDyn};

use super::Workspace;
use crate::linalg::vector;
use crate::{Error, Real, Result};

/// The structure of a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One array of this shape.
    Array(IxDyn),
    /// Blocks, stored one after another.
    Tuple(Vec<Layout>),
}

impl Layout {
    /// The layout of one array.
    pub fn array(shape: &[usize]) -> Self {
        Self::Array(IxDyn(shape))
    }

    /// The number of entries.
    pub fn size(&self) -> usize {
        match self {
            Self::Array(shape) => shape.size(),
            Self::Tuple(blocks) => blocks.iter().map(Self::size).sum(),
        }
    }

    /// Each block of a tuple with its place in the flat slice; nothing for an array.
    pub fn blocks(&self) -> impl Iterator<Item = (&Layout, Range<usize>)> {
        let blocks = match self {
            Self::Array(_) => &[][..],
            Self::Tuple(blocks) => blocks,
        };
        blocks.iter().scan(0, |end, block| {
            let start = std::mem::replace(end, *end + block.size());
            Some((block, start..*end))
        })
    }

    /// The blocks of a tuple of exactly `count`, or an error about `x`.
    pub fn tuple_of(&self, count: usize) -> Result<&[Layout]> {
        match self {
            Self::Tuple(blocks) if blocks.len() == count => Ok(blocks),
            _ => Err(Error::invalid("x", format!("must be a tuple of {count} blocks, got {self}"))),
        }
    }

    /// The shape of an array, or an error about `x`.
    pub fn shape(&self) -> Result<&[usize]> {
        match self {
            Self::Array(shape) => Ok(shape.slice()),
            Self::Tuple(_) => Err(Error::invalid("x", format!("must be one array, got {self}"))),
        }
    }

    /// Whether it is an array of no dimensions.
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Array(shape) if shape.ndim() == 0)
    }

    /// The length of a vector or of a tuple of numbers, or an error about `x`.
    pub fn vector(&self) -> Result<usize> {
        match self {
            Self::Array(shape) if shape.ndim() == 1 => Ok(shape[0]),
            Self::Tuple(blocks) if blocks.iter().all(Self::is_number) => Ok(blocks.len()),
            _ => Err(Error::invalid("x", format!("must be a vector, got {self}"))),
        }
    }

    /// An array's sizes before, along and after `axis`, which counts from the end if negative.
    pub fn around(&self, axis: isize) -> Result<[usize; 3]> {
        let shape = self.shape()?;
        let index =
            if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis as usize) };
        match index.filter(|&index| index < shape.len()) {
            Some(at) => {
                Ok([shape[..at].iter().product(), shape[at], shape[at + 1..].iter().product()])
            }
            None => Err(Error::invalid("x", format!("has {self}, and so no axis {axis}"))),
        }
    }

    /// The shape of a matrix, or an error about `x`.
    pub fn matrix(&self) -> Result<(usize, usize)> {
        match self.shape()? {
            &[rows, cols] => Ok((rows, cols)),
            _ => Err(Error::invalid("x", format!("must be a matrix, got {self}"))),
        }
    }

    /// Where the entry at flat position `index` is, such as "(2, 3) of block 1".
    pub fn locate(&self, mut index: usize) -> String {
        if let Some((number, (block, range))) =
            self.blocks().enumerate().find(|(_, (_, range))| range.contains(&index))
        {
            return format!("{} of block {number}", block.locate(index - range.start));
        }
        let mut cell = self.shape().unwrap_or_default().to_vec();
        for along in cell.iter_mut().rev() {
            (*along, index) = (index % *along, index / *along);
        }
        python_tuple(&cell)
    }
}

fn python_tuple(items: &[impl ToString]) -> String {
    let texts: Vec<_> = items.iter().map(ToString::to_string).collect();
    format!("({}{})", texts.join(", "), if items.len() == 1 { "," } else { "" })
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Array(shape) => write!(f, "shape {}", python_tuple(shape.slice())),
            Self::Tuple(blocks) => write!(f, "a tuple {}", python_tuple(blocks)),
        }
    }
}

/// A variable that owns its layout, and owns or borrows its entries.
#[derive(Clone, Debug)]
pub struct Variable<'a, T: Clone> {
    /// Its structure.
    pub layout: Layout,
    /// Its entries, as many as the layout has.
    pub data: Cow<'a, [T]>,
}

impl<T: Clone> Variable<'_, T> {
    /// Borrows it for a call to a function.
    pub fn view(&self) -> View<'_, T> {
        View { layout: &self.layout, data: &self.data }
    }
}

/// A variable as a function reads it.
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T> {
    /// Its structure.
    pub layout: &'a Layout,
    /// Its entries, as many as the layout has.
    pub data: &'a [T],
}

const FITS: &str = "a variable has as many entries as its layout";

impl<'a, T: Real> View<'a, T> {
    /// The same structure over other entries.
    pub fn with<'b>(self, data: &'b [T]) -> View<'b, T>
    where
        'a: 'b,
    {
        View { layout: self.layout, data }
    }

    /// The blocks of a tuple.
    pub fn blocks(self) -> impl Iterator<Item = View<'a, T>> {
        self.layout.blocks().map(|(layout, range)| View { layout, data: &self.data[range] })
    }

    /// As an array; an error for a tuple.
    pub fn array(self) -> Result<ArrayViewD<'a, T>> {
        Ok(ArrayViewD::from_shape(self.layout.shape()?, self.data).expect(FITS))
    }

    /// As a matrix; an error for anything else.
    pub fn matrix(self) -> Result<ArrayView2<'a, T>> {
        Ok(ArrayView2::from_shape(self.layout.matrix()?, self.data).expect(FITS))
    }

    /// Refuses an infinite or NaN entry, naming its cell.
    pub fn require_finite(self, argument: &'static str) -> Result<()> {
        vector::first_non_finite(self.data).map_or(Ok(()), |index| {
            let (entry, cell) = (self.data[index], self.layout.locate(index));
            Err(Error::invalid(argument, format!("must be finite, but has {entry} at {cell}")))
        })
    }
}

/// The input of a prox and the place for its result, which may be the same memory.
pub struct InOut<'a, T> {
    layout: &'a Layout,
    /// `None` when the input is in `output`.
    input: Option<&'a [T]>,
    output: &'a mut [T],
}

impl<'a, T: Real> InOut<'a, T> {
    /// Reads `input` and writes `output`, which must be as long.
    pub fn new(input: View<'a, T>, output: &'a mut [T]) -> Self {
        assert_eq!(input.data.len(), output.len(), "{FITS}");
        Self { layout: input.layout, input: Some(input.data), output }
    }

    /// Overwrites `data`.
    pub fn in_place(layout: &'a Layout, data: &'a mut [T]) -> Self {
        Self { layout, input: None, output: data }
    }

    /// The structure of both.
    pub fn layout(&self) -> &'a Layout {
        self.layout
    }

    /// The input; after [`load`](Self::load) or [`map`](Self::map), what was written.
    pub fn input(&self) -> View<'_, T> {
        View { layout: self.layout, data: self.input.unwrap_or(self.output) }
    }

    /// The output, to overwrite whole. It is the input from then on.
    pub fn output(&mut self) -> &mut [T] {
        self.input = None;
        self.output
    }

    /// [`output`](Self::output) as a matrix.
    pub fn output_matrix(&mut self) -> Result<ArrayViewMut2<'_, T>> {
        Ok(ArrayViewMut2::from_shape(self.layout.matrix()?, self.output()).expect(FITS))
    }

    /// The output holding a copy of the input, to change in place.
    pub fn load(&mut self) -> &mut [T] {
        if let Some(input) = self.input.take() {
            vector::copy(self.output, input);
        }
        self.output
    }

    /// Writes `entry` of each input entry, in one threaded and vectorised pass.
    pub fn map(&mut self, entry: impl Fn(T) -> T + Sync + Copy) {
        match self.input.take() {
            Some(input) => vector::update(self.output, [input], move |_, [x]| entry(x)),
            None => vector::update(self.output, [], move |x, []| entry(x)),
        }
    }

    /// Lends it to a call that writes the whole output, which is the input from then on.
    pub fn stage(&mut self) -> InOut<'_, T> {
        InOut { layout: self.layout, input: self.input.take(), output: self.output }
    }

    /// The part at `range`, which has the given layout.
    pub fn part<'b>(&'b mut self, layout: &'b Layout, range: Range<usize>) -> InOut<'b, T> {
        let input = self.input.map(|input| &input[range.clone()]);
        InOut { layout, input, output: &mut self.output[range] }
    }

    /// Lends `body` the input and the output as separate memory. If they are the same, the input is
    /// first copied to the buffer of `work`.
    pub fn apart<R>(
        self,
        work: &mut Workspace,
        body: impl FnOnce(View<T>, &mut [T], &mut Workspace) -> R,
    ) -> R {
        let Self { layout, input, output } = self;
        match input {
            Some(data) => body(View { layout, data }, output, work),
            None => work.with_buffer(output.len(), |work, data| {
                vector::copy(data, output);
                body(View { layout, data }, output, work)
            }),
        }
    }

    /// The separate input, if there is one, and the output.
    pub fn into_slices(self) -> (Option<&'a [T]>, &'a mut [T]) {
        (self.input, self.output)
    }
}
