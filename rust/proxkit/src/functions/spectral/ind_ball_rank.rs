use super::spectrum;
use crate::functions::support::*;
use crate::linalg::spectral::Cut;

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
        let negligible = |&next: &f64| next <= spectrum::rounding::<T>(&values);
        Ok(membership::indicator(values.get(self.rank).is_none_or(negligible)))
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
