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
    /// The argument that it was last checked as.
    name: &'static str,
    layout: Layout,
    wide: Arc<Vec<f64>>,
    narrow: Arc<OnceLock<Vec<f32>>>,
    /// Whether a finite entry turns infinite in `f32`, and that matters.
    overflows: bool,
}

impl Parameter {
    fn new(layout: Layout, entries: Vec<f64>) -> Self {
        let overflows = entries.iter().any(|&x| x.is_finite() && (x as f32).is_infinite());
        let (wide, narrow) = (Arc::new(entries), Arc::default());
        Self { name: "the parameter", layout, wide, narrow, overflows }
    }

    /// Its structure; an array of no dimensions for one number.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The number, if it is one number.
    pub fn scalar(&self) -> Option<f64> {
        self.layout.is_number().then(|| self.wide[0])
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
        let entries = self.wide.iter().copied().map(entry).collect();
        Self { name: self.name, ..Self::new(self.layout.clone(), entries) }
    }

    /// The same numbers, called `argument` in errors.
    pub fn named(self, argument: &'static str) -> Self {
        Self { name: argument, ..self }
    }

    /// The same numbers as bounds, for which one too large to hold is as good as infinite.
    pub(super) fn bounding(self) -> Self {
        Self { overflows: false, ..self }
    }

    /// Refuses the first entry for which `holds` is false, naming its cell.
    pub fn require(
        self,
        argument: &'static str,
        holds: impl Fn(f64) -> bool,
        must_be: &str,
    ) -> Result<Self> {
        let Some(index) = self.wide.iter().position(|&entry| !holds(entry)) else {
            return Ok(self.named(argument));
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

    /// Refuses anything but a vector of finite, nonnegative numbers.
    pub(super) fn weights(self, argument: &'static str) -> Result<Self> {
        self.layout.vector().map_err(|error| error.renaming("x", argument))?;
        self.require(
            argument,
            |weight| weight >= 0.0 && weight.is_finite(),
            "finite and nonnegative",
        )
    }

    /// Refuses a class label of 0, which would silently drop its sample.
    pub(super) fn labels(self, argument: &'static str) -> Result<Self> {
        self.require(
            argument,
            |label| label != 0.0 && label.is_finite(),
            "finite and nonzero, such as ±1",
        )
    }

    /// Refuses a variable that it does not have one number for, or one for each entry of.
    pub fn check(&self, x: &Layout) -> Result<()> {
        if self.scalar().is_some() { Ok(()) } else { self.check_each(x) }
    }

    /// [`check`](Self::check), which also refuses a precision that cannot hold the entries.
    pub fn check_in<T: Real>(&self, x: &Layout) -> Result<()> {
        if T::SINGLE && self.overflows {
            return Err(Error::invalid(
                "x",
                "is float32, which cannot hold a parameter this large",
            ));
        }
        self.check(x)
    }

    /// Refuses a variable that it does not have one number for each entry of.
    pub fn check_each(&self, x: &Layout) -> Result<()> {
        if self.layout == *x || x.vector().is_ok_and(|len| self.layout == Layout::array(&[len])) {
            return Ok(());
        }
        Err(Error::invalid("x", format!("has {x}, but {} has {}", self.name, self.layout)))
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
