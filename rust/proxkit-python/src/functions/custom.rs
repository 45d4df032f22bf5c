//! A Python subclass of `Function`, as a function of the core.

use proxkit::functions::{self as pk, InOut, Properties, Step, View, Workspace};
use proxkit::{Error, Result};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::Argument;
use super::class::Function;
use crate::arrays::{Arrays, Element, to_python};
use crate::errors::in_python;

/// Calls the methods that the subclass defines. They get copies, which they may keep or change.
pub struct Custom {
    object: Py<Function>,
    name: String,
    has_value: bool,
    properties: Properties,
    lipschitz: Option<f64>,
}

impl Custom {
    pub fn new(object: &Bound<'_, Function>) -> PyResult<Self> {
        let (class, base) = (object.get_type(), object.py().get_type::<Function>());
        let defines =
            |method: &str| PyResult::Ok(!class.getattr(method)?.is(base.getattr(method)?));
        let mut properties = Properties::OPAQUE;
        properties.set(Properties::PROX, defines("prox")?);
        properties.set(Properties::GRADIENT, defines("gradient")?);
        properties.set(Properties::CONVEX, object.getattr("convex")?.is_truthy()?);
        let lipschitz = Option::<f64>::parse(&object.getattr("lipschitz")?, "lipschitz")?;
        if let Some(bad) = lipschitz.filter(|constant| !(0.0..f64::INFINITY).contains(constant)) {
            return Err(PyValueError::new_err(format!(
                "lipschitz must be finite and nonnegative, got {bad}"
            )));
        }
        let (name, has_value) = (class.name()?.to_string(), defines("__call__")?);
        Ok(Self { object: object.clone().unbind(), name, has_value, properties, lipschitz })
    }

    fn require(&self, defined: bool, method: &str) -> Result<()> {
        defined
            .then_some(())
            .ok_or_else(|| Error::Unsupported(format!("{} has no {method}", self.name)))
    }

    /// Copies what `method` returned to `out`, if it has the structure of x.
    fn receive<T: Element>(
        &self,
        method: &str,
        returned: &Bound<'_, PyAny>,
        layout: &pk::Layout,
        out: &mut [T],
    ) -> PyResult<()> {
        let what = format!("the result of {}.{method}", self.name);
        let arrays = Arrays::read(returned, &what)?;
        if arrays.layout != *layout {
            return Err(PyValueError::new_err(format!(
                "{what} must have {layout}, got {}",
                arrays.layout
            )));
        }
        out.copy_from_slice(numpy::PyReadonlyArrayDyn::as_slice(&arrays.flat::<T>()?)?);
        Ok(())
    }
}

fn step_to_python<'py, T: Element>(py: Python<'py>, step: &Step<T>) -> PyResult<Bound<'py, PyAny>> {
    match step {
        Step::Uniform(step) => step.into_bound_py_any(py),
        Step::PerEntry(steps) => to_python(py, steps.view()),
        Step::PerBlock(steps) => {
            let steps = steps.iter().map(|step| step_to_python(py, step));
            Ok(PyTuple::new(py, steps.collect::<PyResult<Vec<_>>>()?)?.into_any())
        }
    }
}

impl<T: Element> pk::Function<T> for Custom {
    fn properties(&self) -> Properties {
        self.properties
    }

    fn name(&self) -> String {
        self.name.clone()
    }

    fn evaluate(&self, x: View<T>, _: &mut Workspace) -> Result<f64> {
        self.require(self.has_value, "__call__")?;
        in_python(|py| {
            f64::parse(&self.object.bind(py).call1((to_python(py, x)?,))?, "the result of __call__")
        })
    }

    fn write_prox(&self, mut x: InOut<T>, step: &Step<T>, work: &mut Workspace) -> Result<f64> {
        self.require(self.properties.contains(Properties::PROX), "prox")?;
        let layout = x.layout();
        in_python(|py| {
            let arguments = (to_python(py, x.input())?, step_to_python(py, step)?);
            self.receive(
                "prox",
                &self.object.bind(py).call_method1("prox", arguments)?,
                layout,
                x.output(),
            )
        })?;
        if work.wants_value {
            self.evaluate(View { layout, data: x.output() }, work)
        } else {
            Ok(0.0)
        }
    }

    fn write_gradient(&self, x: View<T>, gradient: &mut [T], work: &mut Workspace) -> Result<f64> {
        self.require(self.properties.contains(Properties::GRADIENT), "gradient")?;
        in_python(|py| {
            let returned = self.object.bind(py).call_method1("gradient", (to_python(py, x)?,))?;
            self.receive("gradient", &returned, x.layout, gradient)
        })?;
        if work.wants_value { self.evaluate(x, work) } else { Ok(0.0) }
    }

    fn lipschitz(&self) -> Option<f64> {
        self.lipschitz
    }
}
