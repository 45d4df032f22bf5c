//! Nesterov's momentum, with restart.

/// The weights of FISTA's extrapolation.
#[derive(Clone, Copy, Debug)]
pub struct Momentum {
    t: f64,
}

impl Default for Momentum {
    fn default() -> Self {
        Self { t: 1.0 }
    }
}

impl Momentum {
    /// The weight on the step just taken: 0 after a `restart`, then rising towards 1.
    pub fn advance(&mut self, restart: bool) -> f64 {
        let t = if restart { 1.0 } else { self.t };
        self.t = 0.5 + (0.25 + t * t).sqrt();
        (t - 1.0) / self.t
    }
}
