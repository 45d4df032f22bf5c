//! The classes of the catalogue, one binding line each, in the core's families.
#![allow(non_snake_case, clippy::upper_case_acronyms, reason = "the names are those of Python")]

mod calculus;
mod losses;
mod penalties;
mod sets;
mod spectral;

use pyo3::prelude::*;

use super::class::{Builtin, Function};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Function>()?;
    module.add_class::<Builtin>()?;
    module.add_class::<calculus::SeparableSum>()?;
    calculus::register(module)?;
    losses::register(module)?;
    penalties::register(module)?;
    sets::register(module)?;
    spectral::register(module)
}
