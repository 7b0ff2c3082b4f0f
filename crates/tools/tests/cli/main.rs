//! Tests of `clif-util`, through its command line.

mod bless;
mod check;
mod commands;
mod explain;
mod filetests;
mod input;
mod kinds;
mod options;
mod runner;
mod support;
