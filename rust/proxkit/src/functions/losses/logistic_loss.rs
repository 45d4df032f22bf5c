use crate::functions::kernels::omega::omega;
use crate::functions::support::*;

/// Newton's method needs five at most from its start; the rest is a guard.
const MAX_STEPS: usize = 16;

/// Σ log(1 + exp(−yᵢxᵢ)). Its prox is found by Newton's method, to full accuracy.
#[derive(Clone, Debug)]
pub struct LogisticLoss {
    y: Parameter,
}

impl LogisticLoss {
    /// With labels `y`, usually ±1.
    pub fn new(y: impl Into<Parameter>) -> Result<Self> {
        Ok(Self { y: y.into().labels("y")? })
    }
}

#[inline(always)]
fn term<T: Real>(x: T, [y]: [T; 1]) -> T {
    (-y * x).max(T::zero()) + (-(y * x).abs()).exp().ln_1p()
}

#[inline(always)]
fn prox<T: Real>(x: T, step: T, [y]: [T; 1]) -> T {
    let (margin, step) = (x.wide() * y.wide(), step.wide() * y.wide().powi(2));
    if !margin.is_finite() {
        return x;
    }
    // The loss at −z is the loss at z plus z, which mirrors a negative result to a positive one.
    let z = if margin < -0.5 * step {
        -positive_root(-margin - step, step)
    } else {
        positive_root(margin, step)
    };
    T::of(z / y.wide())
}

/// The z ≥ 0 with z − x = step/(1 + eᶻ). The equation is concave there, so Newton's method rises
/// to the root from any start below it.
fn positive_root(x: f64, step: f64) -> f64 {
    let mut z = x.max(0.0);
    if step > 4.0 {
        // With 2eᶻ for 1 + eᶻ the root is known, and less than log 2 too low.
        let level = (0.5 * step).ln();
        let moved = omega(level - x);
        z = z.max(if moved < 1.0 { x + moved } else { level - moved.ln() });
    }
    for _ in 0..MAX_STEPS {
        let share = (1.0 + z.exp()).recip();
        let change = (step * share - (z - x)) / (1.0 + step * share * (1.0 - share));
        z += change;
        if change.abs() <= 1e-8 {
            break;
        }
    }
    z
}

impl<T: Real> Function<T> for LogisticLoss {
    fn properties(&self) -> Properties {
        entrywise::properties(&[&self.y]) | Properties::CONVEX | Properties::GRADIENT
    }

    entrywise::prox_methods!([y], term, prox);
    entrywise::gradient_method!([y], term, |x, [y]| -y / (T::one() + (y * x).exp()));

    fn lipschitz(&self) -> Option<f64> {
        Some(0.25 * vector::max_abs::<f64>(self.y.entries()).powi(2))
    }
}
