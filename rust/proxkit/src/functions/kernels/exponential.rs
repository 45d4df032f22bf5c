//! An exponential without branches or calls, which vectorises where the system's does not.

/// e⁻ˣ for x ≥ 0, to within a few units in the last place. Below 1e-307 it gives 0.
#[inline(always)]
pub fn decay(x: f64) -> f64 {
    /// Adding this rounds to an integer, which lands in the lowest bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    /// ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
    /// 1/k!, which make the series exact to rounding for |r| ≤ ln(2)/2.
    const SERIES: [f64; 14] = {
        let (mut terms, mut k) = ([1.0; 14], 1);
        while k < terms.len() {
            terms[k] = terms[k - 1] / k as f64;
            k += 1;
        }
        terms
    };
    let rounded = ROUNDER - x * std::f64::consts::LOG2_E;
    let power = rounded - ROUNDER;
    let r = (-x - power * LN_2[0]) - power * LN_2[1];
    // Even and odd terms apart, which halves the chain of dependent operations.
    let (mut even, mut odd) = (SERIES[12], SERIES[13]);
    for k in [10, 8, 6, 4, 2, 0] {
        (even, odd) = (even * (r * r) + SERIES[k], odd * (r * r) + SERIES[k + 1]);
    }
    let result = (even + r * odd) * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    if x > 707.0 { 0.0 } else { result }
}
