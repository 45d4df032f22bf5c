use super::spectrum;
use crate::functions::support::*;
use crate::linalg::orthonormal::is_orthonormal;

/// The matrices with orthonormal columns: XᵀX = I. Its prox is the polar factor UVᵀ.
#[derive(Clone, Copy, Debug, Default)]
pub struct IndStiefel;

impl<T: Real> Function<T> for IndStiefel {
    fn properties(&self) -> Properties {
        whole::PROPERTIES | Properties::INDICATOR
    }

    fn check(&self, layout: &Layout) -> Result<()> {
        match layout.matrix()? {
            (rows, cols) if rows >= cols => Ok(()),
            _ => Err(Error::invalid(
                "x",
                format!("must have no more columns than rows, got {layout}"),
            )),
        }
    }

    fn evaluate(&self, x: View<T>, _: &mut Workspace) -> Result<f64> {
        x.require_finite("x")?;
        Ok(membership::indicator(is_orthonormal(x.matrix()?, spectrum::tolerance::<T>())))
    }

    fn write_prox(&self, x: InOut<T>, step: &Step<T>, _: &mut Workspace) -> Result<f64> {
        step.uniform()?;
        let (rows, cols) = x.layout().matrix()?;
        // A square matrix is seldom well enough conditioned to repay trying its Gram matrix.
        let map = if rows == cols { spectrum::map_by_svd } else { spectrum::map_all };
        map(x, &mut |values| {
            values.fill(1.0);
            Ok(())
        })?;
        Ok(0.0)
    }
}
