use super::spectrum;
use crate::functions::{Function, InOut, Layout, Properties, Step, View, Workspace};
use crate::linalg::spectral::Cut;
use crate::{Real, Result};

/// The matrices of rank at most r. Its prox keeps the r leading singular triplets.
#[derive(Clone, Debug)]
pub struct IndBallRank {
    rank: usize,
}

impl IndBallRank {
    /// With r = `rank`.
    pub fn new(rank: usize) -> Self {
        Self { rank }
    }
}

impl<T: Real> Function<T> for IndBallRank {
    fn properties(&self) -> Properties {
        spectrum::PROPERTIES | Properties::INDICATOR
    }

    fn check(&self, layout: &Layout) -> Result<()> {
        layout.matrix().map(drop)
    }

    fn evaluate(&self, x: View<T>, _: &mut Workspace) -> Result<f64> {
        let values = spectrum::singular_values(x)?;
        // Rounding leaves a projection with trailing values of about this size.
        let rounding = 16.0 * T::EPS * (values.len() as f64).sqrt();
        let inside = values.get(self.rank).is_none_or(|&next| next <= rounding * values[0]);
        Ok(if inside { 0.0 } else { f64::INFINITY })
    }

    fn write_prox(&self, mut x: InOut<T>, step: &Step<T>, work: &mut Workspace) -> Result<f64> {
        step.uniform()?;
        let (rows, cols) = x.layout().matrix()?;
        if self.rank >= rows.min(cols) {
            x.input().require_finite("x")?;
            x.load();
        } else {
            spectrum::map_leading(x, Cut::Leading(self.rank), work, |_| ())?;
        }
        Ok(0.0)
    }
}
