//! The standard normal distribution.

use std::f64::consts::FRAC_1_SQRT_2;

const LN_SQRT_TAU: f64 = 0.918_938_533_204_672_8;

pub fn ln_pdf(z: f64) -> f64 {
    -0.5 * z * z - LN_SQRT_TAU
}

pub fn pdf(z: f64) -> f64 {
    libm::exp(ln_pdf(z))
}

pub fn cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z * FRAC_1_SQRT_2)
}

/// The inverse of [`cdf`]. It is finite even at 0 and 1.
pub fn quantile(p: f64) -> f64 {
    if p > 0.5 {
        return -quantile((1.0 - p).max(f64::EPSILON / 2.0));
    }
    let p = p.max(1e-300);
    // Abramowitz and Stegun's 26.2.23 is good to 4.5e-4; two of Halley's steps finish the job.
    let t = (-2.0 * libm::log(p)).sqrt();
    let mut z = (2.515517 + t * (0.802853 + t * 0.010328))
        / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
        - t;
    for _ in 0..2 {
        let newton = (cdf(z) - p) / pdf(z);
        z -= newton / (1.0 + 0.5 * z * newton);
    }
    z
}
