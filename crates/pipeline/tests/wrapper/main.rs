//! The pipeline as an embedder uses it.

#![expect(clippy::result_large_err, reason = "`Module` fixes the error type")]

mod clients;
mod environment;
mod fallback;
mod inline;
mod one_by_one;
mod promises;
mod support;
mod units;
mod whole;
