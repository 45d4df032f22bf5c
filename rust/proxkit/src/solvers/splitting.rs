//! What the solvers with a dual variable share: a step that tunes itself, and a measure of the end.

use super::Options;
use super::oracle::{Oracle, Point};
use crate::functions::Properties;
use crate::linalg::vector;
use crate::{Error, Real, Result};

/// What a splitting solver needs, besides x, to go on where it stopped.
#[derive(Clone, Debug, Default)]
pub struct Dual<T> {
    /// The multipliers, flat: a subgradient of g, or of h at Ax for [`primal_dual`](super::primal_dual).
    /// Empty for a fresh start.
    pub y: Vec<T>,
    /// The step that the run had reached.
    pub step: Option<f64>,
}

impl<T: Real> Dual<T> {
    /// The `len` multipliers to start from.
    pub(super) fn multipliers(&self, len: usize) -> Result<Vec<T>> {
        let sound = vector::first_non_finite(&self.y).is_none()
            && self.step.is_none_or(|step| step > 0.0 && step.is_finite());
        match self.y.len() {
            0 if sound => Ok(vec![T::zero(); len]),
            given if sound && given == len => Ok(self.y.clone()),
            _ => Err(Error::invalid(
                "warm_start",
                format!("must hold {len} finite multipliers and a positive step"),
            )),
        }
    }
}

/// The larger of two residuals, each as a share of the size of its own variable. All are in the
/// units of x. A variable that tends to 0 is judged by a share of the other's size.
pub fn stationarity<T: Real>(residuals: [f64; 2], [primal, dual]: [f64; 2]) -> f64 {
    let floor = (if T::SINGLE { 1e-1 } else { 1e-4 }) * primal.max(dual) + f64::MIN_POSITIVE;
    let shares = [residuals[0] / primal.max(floor), residuals[1] / dual.max(floor)];
    if (shares[0] + shares[1] + primal + dual).is_finite() {
        shares[0].max(shares[1])
    } else {
        f64::NAN
    }
}

/// Tunes the step so that the primal and dual iterates move equally far, in the solver's own metric.
///
/// A primal iterate that does most of the moving is held back by too short a step, and a dual one by
/// too long a step. Changes get rarer as the run goes on, so that the fixed-step theory takes over.
pub struct Tuner<T> {
    pub step: f64,
    tunes: bool,
    /// A bound on the curvature of f, and whether it is a true one or the largest met lately.
    curvature: f64,
    known: bool,
    lately: f64,
    /// The iterates at the last change.
    anchors: [Vec<T>; 2],
    iteration: usize,
    due: usize,
    /// The last change, if it was as large as a change can be.
    saturated: Option<f64>,
    probes: usize,
}

impl<T: Real> Tuner<T> {
    /// The largest change at one time.
    const MAX_FACTOR: f64 = 8.0;
    /// Until this iteration, changes follow each other at once while the step is far off.
    const RUSH: usize = 400;

    /// `hint` is the step to start from if `f` and the options suggest none.
    pub fn new(f: &Oracle<T>, hint: f64, options: &Options, [x, y]: [&[T]; 2]) -> Self {
        let known = f.curvature();
        let curvature = known.unwrap_or(0.0);
        Self {
            step: options.step.unwrap_or(hint.min(curvature.recip())),
            tunes: options.step.is_none(),
            curvature,
            known: known.is_some(),
            lately: 0.0,
            anchors: [x.to_vec(), y.to_vec()],
            iteration: 0,
            due: 2,
            saturated: None,
            probes: 16,
        }
    }

    /// The curvature of f that the step allows for.
    pub fn curvature(&self) -> f64 {
        self.curvature
    }

    /// Whether a move suits the curvature of f along it. If not, the step is shortened for a retry.
    pub fn accepts(&mut self, from: &Point<T>, to: &Point<T>) -> bool {
        if self.known {
            return true;
        }
        let stride = vector::distance(&to.at, &from.at);
        let met = match vector::distance(&to.gradient, &from.gradient) / stride {
            _ if !to.loss.is_finite() => 4.0 / self.step,
            met if met.is_finite() && stride > 1e3 * T::EPS * vector::norm(&to.at) => met,
            _ => 0.0,
        };
        self.lately = self.lately.max(met);
        self.curvature = self.curvature.max(met);
        let too_long = self.tunes && self.step * met > 1.2 && self.step > f64::MIN_POSITIVE;
        if too_long {
            self.step = met.recip();
        }
        !too_long
    }

    /// Whether the next [`tune`](Self::tune) may change the step.
    fn is_due(&self) -> bool {
        self.iteration + 1 >= self.due
    }

    /// Counts an iteration. `exchange` turns a dual length into the units of x.
    pub fn tune(&mut self, iterates: [&[T]; 2], exchange: f64) {
        let due = self.is_due();
        self.iteration += 1;
        if !due {
            return;
        }
        let [primal, dual] = [0, 1].map(|i| vector::distance(iterates[i], &self.anchors[i]));
        let factor =
            (primal / (exchange * dual)).sqrt().clamp(Self::MAX_FACTOR.recip(), Self::MAX_FACTOR);
        if !self.known {
            self.curvature = std::mem::take(&mut self.lately).max(0.5 * self.curvature);
        }
        if !factor.is_nan() {
            self.scale(factor);
        }
        let saturated =
            Some(factor).filter(|&factor| factor.max(factor.recip()) >= Self::MAX_FACTOR);
        let rushes =
            saturated.is_some() && saturated == self.saturated && self.iteration < Self::RUSH;
        self.saturated = saturated;
        self.due = self.iteration + if rushes { 1 } else { 3 + self.iteration / 6 };
        self.anchors.iter_mut().zip(iterates).for_each(|(anchor, now)| vector::copy(anchor, now));
    }

    /// Tries a much longer step if this one is so short that the functions hardly move x, which
    /// would look like convergence. Returns whether it does.
    pub fn probes(&mut self, [primal, dual]: [f64; 2], objective: f64) -> bool {
        let step = self.step;
        if self.probes > 0 && objective != 0.0 && dual < 1e-6 * primal {
            self.probes -= 1;
            self.scale(1e3);
        }
        self.step > 2.0 * step
    }

    fn scale(&mut self, factor: f64) {
        let limit = if T::SINGLE { 1e30 } else { 1e200 };
        if self.tunes {
            self.step = (self.step * factor).clamp(1.0 / limit, limit).min(self.curvature.recip());
        }
    }
}

/// A first step in the units of the problem: 1/curvature of the first function that shows one at `x`.
pub fn first_step<T: Real, const N: usize>(oracles: [&mut Oracle<T>; N], x: &[T]) -> Result<f64> {
    for oracle in oracles {
        if let Some(curvature) = oracle.curvature().filter(|&curvature| curvature > 0.0) {
            return Ok(curvature.recip());
        }
        if oracle.properties.contains(Properties::QUADRATIC | Properties::HAS_MAP) {
            return Ok(oracle.start(x)?.guess_step());
        }
    }
    Ok(1.0)
}
