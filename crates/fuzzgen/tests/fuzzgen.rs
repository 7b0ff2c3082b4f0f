//! A short seeded campaign, and the limits that the pass keeps on any input.

use cranelift_sroa::Transform;
use cranelift_sroa_fuzzgen::{Tally, Target, Unit, check_seeds, growth};
use cranelift_sroa_pipeline::CallDecision;

fn campaign(target: &str, unit: Unit, count: u64) -> Tally {
    let tally = check_seeds(&Target::new(target).unwrap(), unit, 0..count).unwrap();
    if let Some((seed, finding)) = tally.failures().next() {
        panic!("`cargo xtask fuzz` can shrink seed {seed} ({unit:?}, {target}): {finding}");
    }
    assert!(
        tally.agreed * 10 >= count * 9,
        "too many are skipped: {:#?}",
        tally.findings
    );
    tally
}

#[test]
fn functions_agree_and_reach_every_transform() {
    // Only Pulley has both byte orders on every host.
    let mut tally = campaign("native", Unit::Function, 1000);
    tally.merge(campaign("pulley64", Unit::Function, 300));
    for &transform in Transform::ALL {
        assert!(tally.transforms(transform) > 0, "not reached: {transform}");
    }
}

#[test]
fn modules_agree_and_are_inlined() {
    let tally = campaign("native", Unit::Module, 200);
    assert!(tally.decisions(CallDecision::Inlined) > 0);
}

#[test]
fn what_works_on_stock_cranelift_still_does() {
    // Without AVX, more instructions need alignment.
    for target in ["x86_64", "pulley32"] {
        campaign(target, Unit::Fault, 140);
    }
}

#[test]
fn output_compiles_for_other_targets() {
    for target in ["x86_64", "pulley32be big_endian"] {
        campaign(target, Unit::Function, 100);
    }
}

/// A pass that recursed over any of these would need far more than its 256 KiB.
#[test]
fn every_shape_fits_a_small_stack() {
    for shape in growth::shapes() {
        let measured = shape.measure(3000, 0).unwrap();
        assert!(measured.slots_before > 0, "{} has no slot", shape.name);
    }
}

#[test]
fn a_block_never_gets_too_many_parameters() {
    let limit = usize::from(u16::MAX);
    let shape = growth::shapes()
        .find(|shape| shape.name == "slots that meet at one join")
        .unwrap();
    assert_eq!(shape.measure(100, 0).unwrap().most_block_params, 100);

    let measured = shape.measure(66_000, 0).unwrap();
    assert!(measured.most_block_params <= limit);
    assert!(measured.reasons.contains("too-many-values"), "{measured:?}");
}
