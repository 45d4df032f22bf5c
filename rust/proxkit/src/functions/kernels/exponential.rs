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
    // Estrin's scheme, written out: a loop here would keep the caller's from vectorising.
    let [c0, c1, c2, c3, c4, c5, c6, c7, c8, c9, c10, c11, c12, c13] = SERIES;
    let (r2, r4) = (r * r, (r * r) * (r * r));
    let high = (c8 + c9 * r) + r2 * (c10 + c11 * r) + r4 * (c12 + c13 * r);
    let middle = (c4 + c5 * r) + r2 * (c6 + c7 * r) + r4 * high;
    let series = c0 + (c1 * r + r2 * (c2 + c3 * r) + r4 * middle);
    let result = series * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    if x > 707.0 { 0.0 } else { result }
}
