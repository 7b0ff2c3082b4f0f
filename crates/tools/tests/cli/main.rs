//! Tests of `clif-util`, through its command line.

mod filetests;
