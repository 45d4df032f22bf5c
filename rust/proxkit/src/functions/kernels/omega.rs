//! Wright's omega function, the core of proxes that mix a number with its logarithm.

/// Below this, ω(x) is eˣ to the last digit.
pub const EXPONENTIAL_BELOW: f64 = -37.0;

/// The w > 0 with w + ln w = x.
pub fn omega(x: f64) -> f64 {
    let mut w = match x {
        ..EXPONENTIAL_BELOW => return x.exp(),
        ..-2.0 => x.exp(),
        ..2.0 => 0.567 + x * (0.355 + 0.07 * x),
        ..1e20 => x - x.ln(),
        _ => return x,
    };
    // The iteration of Fritsch, Shafer and Crowley has order four: two steps give every digit.
    for _ in 0..2 {
        let residual = x - w - w.ln();
        let q = (1.0 + w) * (1.0 + w + residual * (2.0 / 3.0));
        w += w * residual * (q - 0.5 * residual) / ((1.0 + w) * (q - residual));
    }
    w
}
