//! Tests of `clif-util`, through its command line.

mod bless;
mod check;
mod commands;
mod dumps;
mod explain;
mod filetests;
mod input;
mod kinds;
mod module;
mod options;
mod passes;
mod runner;
mod support;
