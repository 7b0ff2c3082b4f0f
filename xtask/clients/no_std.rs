//! Calls the pass from a crate that cannot be linked with `std`.

#![no_std]

use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::Sroa;

pub fn promote(func: &mut Function, isa: &dyn TargetIsa) {
    Sroa::new().run(func, isa);
}

// `std` has a handler too, so this is an error as soon as any dependency brings it in.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
