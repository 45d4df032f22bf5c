//! Array arguments of a function, such as weights or a target.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use ndarray::{ArrayBase, Data, Dimension};

use super::{Blocks, Layout, Variable, View};
use crate::{Error, Real, Result};

/// One number for all entries, or one for each. It keeps its own copy, which clones share, and
/// serves both precisions.
#[derive(Clone, Debug)]
pub struct Parameter {
    layout: Layout,
    wide: Arc<Vec<f64>>,
    narrow: Arc<OnceLock<Vec<f32>>>,
}

impl Parameter {
    fn new(layout: Layout, entries: Vec<f64>) -> Self {
        Self { layout, wide: Arc::new(entries), narrow: Arc::default() }
    }

    /// Its structure; an array of no dimensions for one number.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The number, if it is one number.
    pub fn scalar(&self) -> Option<f64> {
        matches!(self.layout.shape(), Ok([])).then(|| self.wide[0])
    }

    /// Its entries in the precision `T`.
    pub fn entries<T: Real>(&self) -> &[T] {
        let narrowed = || self.wide.iter().map(|&entry| entry as f32).collect();
        let stored: &dyn Any =
            if T::SINGLE { self.narrow.get_or_init(narrowed) } else { &*self.wide };
        stored.downcast_ref::<Vec<T>>().expect("the element types are f32 and f64")
    }

    /// Its structure and entries together.
    pub fn view<T: Real>(&self) -> View<'_, T> {
        View { layout: &self.layout, data: self.entries() }
    }

    /// The same structure with `entry` applied to each number.
    pub fn map(&self, entry: impl FnMut(f64) -> f64) -> Self {
        Self::new(self.layout.clone(), self.wide.iter().copied().map(entry).collect())
    }

    /// Refuses the first entry for which `holds` is false, naming its cell.
    pub fn require(
        self,
        argument: &'static str,
        holds: impl Fn(f64) -> bool,
        must_be: &str,
    ) -> Result<Self> {
        let Some(index) = self.wide.iter().position(|&entry| !holds(entry)) else {
            return Ok(self);
        };
        let place = match self.scalar() {
            Some(_) => String::new(),
            None => format!(" at {}", self.layout.locate(index)),
        };
        Err(Error::invalid(
            argument,
            format!("must be {must_be}, got {:?}{place}", self.wide[index]),
        ))
    }

    /// Refuses an infinite or NaN entry.
    pub fn finite(self, argument: &'static str) -> Result<Self> {
        self.require(argument, f64::is_finite, "finite")
    }

    /// Refuses a variable that it does not have one number for, or one for each entry of.
    pub fn check(&self, argument: &'static str, x: &Layout) -> Result<()> {
        let numbers = x.blocks().filter(|(block, _)| matches!(block.shape(), Ok([]))).count();
        let tuple_of_numbers = numbers == x.size() && self.layout == Layout::array(&[numbers]);
        if self.layout == *x || self.scalar().is_some() || tuple_of_numbers {
            return Ok(());
        }
        Err(Error::invalid("x", format!("has {x}, but {argument} has {}", self.layout)))
    }
}

impl<T: Real> From<Variable<'_, T>> for Parameter {
    fn from(Variable { layout, data }: Variable<T>) -> Self {
        Self::new(layout, data.iter().map(|entry| entry.wide()).collect())
    }
}

impl From<f64> for Parameter {
    fn from(value: f64) -> Self {
        Self::new(Layout::array(&[]), vec![value])
    }
}

impl<T: Real, S: Data<Elem = T>, D: Dimension> From<&ArrayBase<S, D>> for Parameter {
    fn from(array: &ArrayBase<S, D>) -> Self {
        array.variable().into()
    }
}
