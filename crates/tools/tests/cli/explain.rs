//! `sroa --explain` and `--json`.
