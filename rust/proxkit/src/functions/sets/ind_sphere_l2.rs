use crate::functions::support::*;

/// The x with ‖x‖₂ = radius. Its prox scales x to the radius, and takes 0 to the first axis.
#[derive(Clone, Debug)]
pub struct IndSphereL2 {
    radius: f64,
}

impl IndSphereL2 {
    /// With this `radius`.
    pub fn new(radius: f64) -> Result<Self> {
        Ok(Self { radius: nonnegative("radius", radius)? })
    }
}

impl<T: Real> Function<T> for IndSphereL2 {
    fn properties(&self) -> Properties {
        whole::PROPERTIES | whole::SYMMETRIC | Properties::INDICATOR
    }

    fn check(&self, layout: &Layout) -> Result<()> {
        whole::require_entries(layout)
    }

    fn evaluate(&self, x: View<T>, _: &mut Workspace) -> Result<f64> {
        Ok(membership::within::<T>((whole::norm(x)? - self.radius).abs(), self.radius))
    }

    fn write_prox(&self, mut x: InOut<T>, step: &Step<T>, _: &mut Workspace) -> Result<f64> {
        step.uniform()?;
        match whole::norm(x.input())? {
            0.0 => x.load()[0] = T::of(self.radius),
            norm if norm < f64::MIN_POSITIVE => {
                // A subnormal norm has too few digits to scale by.
                whole::rescale(&mut x, norm, 1.0);
                let norm = vector::norm(x.input().data);
                whole::rescale(&mut x, norm, self.radius);
            }
            norm => whole::rescale(&mut x, norm, self.radius),
        }
        Ok(0.0)
    }
}
