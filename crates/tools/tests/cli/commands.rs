//! What the commands print and write.

use crate::support::{BINARY, PAIR, Run, Scratch, assert_has, edited};
use std::io;
use std::process::Command;

#[test]
fn sroa_prints_a_file_that_still_passes() {
    let scratch = Scratch::with(edited(
        PAIR,
        "; The second field.",
        "; run: %sum(5, 5) == 10",
    ));
    let printed = scratch.run("sroa a.clif").ok();
    assert!(printed.starts_with(&PAIR[..PAIR.find("function").unwrap()]));
    assert!(!printed.contains("stack_addr"), "{printed}");
    assert_has(
        &printed,
        &["; run: %sum(5, 5) == 10\n; run: %sum(1, 2) == 3\n; print"],
    );

    assert_eq!(scratch.run("sroa a.clif -o a.clif").ok(), "");
    assert_eq!(scratch.read("a.clif"), printed);
    scratch.run("test a.clif").ok();
}

#[test]
fn printing_keeps_what_cranelift_drops() {
    let text = "function u0:1(i64, i32) {
    dt0 = i32x4*gv1
    gv0 = symbol colocated u1:7+8
    gv1 = dyn_scale_target_const.i32x4
    sig0 = () fast
    fn0 = u0:9 sig0

block0(v0: i64, v1: i32):
    v2 = atomic_rmw.i32 notrap big add v0, v1
    v3 = atomic_cas big v0, v1, v2
    v4 = splat.dt0 v1
    return
}
";
    for command in ["cat a.clif", "sroa a.clif"] {
        let printed = Scratch::with(text).run(command).ok();
        assert_eq!(printed, edited(text, "i32) {", "i32) fast {"));
    }
}

#[test]
fn sroa_drops_targets_that_need_other_code() {
    let text = edited(
        PAIR,
        "target aarch64",
        "target aarch64\nset is_pic\ntarget s390x",
    );
    let text = edited(
        &text,
        "v3 = load.i32 notrap v2",
        "v3 = uload8.i32 notrap v2",
    );
    let scratch = Scratch::with(text);
    let run = scratch.run("sroa a.clif -o b.clif");
    assert_has(&run.stderr, &["warning"]);
    let printed = scratch.read("b.clif");
    assert_has(
        &printed,
        &["\ntarget x86_64\n", "not rewritten for: target s390x"],
    );
    scratch.run("test b.clif").ok();
}

#[cfg(unix)]
#[test]
fn output_goes_through_a_link_and_keeps_its_mode() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};
    let scratch = Scratch::with(PAIR);
    scratch.write("real", "");
    fs::set_permissions(scratch.path("real"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real", scratch.path("link")).unwrap();
    scratch.run("sroa a.clif -o link").ok();
    assert_has(&scratch.read("real"), &["function %sum"]);
    let mode = fs::metadata(scratch.path("real"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o640);
}

#[test]
fn objects_link_and_run() {
    let scratch = Scratch::with(edited(PAIR, "test run\n", ""));
    let main = "target x86_64
target aarch64
function %main() -> i32 system_v {
    gv0 = symbol %base
    fn0 = %sum(i32, i32) -> i32
    fn1 = %abs(i32) -> i32 system_v
block0:
    v0 = symbol_value.i64 gv0
    v1 = load.i32 v0
    v2 = iconst.i32 -2
    v3 = call fn1(v2)
    v4 = call fn0(v1, v3)
    return v4
}";
    scratch.write("main.clif", main);
    scratch.write("data.c", "int base = 40;");
    for options in ["", "--no-sroa", "--inline"] {
        scratch
            .run(&format!("compile main.clif a.clif -o p.o {options}"))
            .ok();
        let mut cc = Command::new("cc");
        cc.current_dir(scratch.path(""))
            .args(["p.o", "data.c", "-o", "p"]);
        assert!(cc.status().unwrap().success());
        let status = Command::new(scratch.path("p")).status().unwrap();
        assert_eq!(status.code(), Some(42));
    }
    let twice = scratch.run("compile a.clif a.clif -o p.o");
    twice.fails_with(&["a.clif:6: %sum: another function has the same name"]);
}

#[test]
fn compile_disassembles_for_every_target() {
    let scratch = Scratch::with(PAIR);
    let additions = [
        ("x86_64", "leal"),
        ("aarch64", "add w0"),
        ("riscv64", "addw a0"),
        ("s390x", "ar %r2"),
        ("pulley64", "xadd32"),
    ];
    for (target, addition) in additions {
        let listing = scratch
            .run(&format!("compile -D a.clif --target {target}"))
            .ok();
        assert_has(&listing, &["bytes <%sum>:", addition]);
    }
}

#[test]
fn compile_takes_settings_and_features() {
    let scratch = Scratch::with(PAIR);
    let mut command = scratch.command("compile -D a.clif --target");
    assert_has(&Run::of(command.arg("riscv64 has_c")).ok(), &["c.addw"]);
    let by_setting = scratch
        .run("compile -D a.clif --target riscv64 --set has_c")
        .ok();
    assert_has(&by_setting, &["c.addw"]);
    scratch
        .run("compile a.clif --set speed=1")
        .fails_with(&["unknown setting 'speed=1'"]);
    scratch
        .run("compile a.clif --target vax")
        .fails_with(&["target `vax`"]);
}

#[test]
fn the_pass_is_on_unless_turned_off() {
    let scratch = Scratch::with(PAIR);
    assert!(!scratch.run("compile -p a.clif").ok().contains("store"));
    assert!(
        scratch
            .run("compile -p a.clif --no-sroa")
            .ok()
            .contains("store")
    );
}

#[test]
fn our_pass_is_timed_beside_those_of_cranelift() {
    for command in ["compile -T a.clif", "test -T a.clif"] {
        let table = Scratch::with(PAIR).run(command).ok();
        assert_has(&table, &["(SROA)", "Register allocation"]);
    }
}

#[test]
fn bugpoint_keeps_only_the_crash() {
    let text = "function %f(i64, i32) -> i32 {
    ss0 = explicit_slot 4
    fn0 = %g(i32) -> i32
block0(v0: i64, v1: i32):
    v2 = stack_addr.i64 ss0
    store v1, v2
    brif v1, block1(v0), block2(v1)
block1(v3: i64):
    v4 = call fn0(v1)
    v5 = iadd v4, v1
    store big v5, v3
    br_table v5, block2(v4), [block1(v0), block2(v5)]
block2(v6: i32):
    return v6
}";
    let scratch = Scratch::with(text);
    let small = scratch
        .run("bugpoint a.clif --set opt_level=speed x86_64")
        .ok();
    assert_has(
        &small,
        &[
            "set opt_level=speed",
            "3 blocks 8 insts -> 1 blocks",
            "store big",
        ],
    );
    assert!(!small.contains("fn0") && !small.contains("ss0"), "{small}");
    scratch.write("small.clif", small);
    scratch
        .run("test small.clif")
        .fails_with(&["Unsupported feature"]);

    let sound = scratch.run("bugpoint a.clif s390x");
    assert_has(&sound.stderr, &["no function crashes"]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scratch = Scratch::with(PAIR);
    let lines = [
        "cat a.clif",
        "sroa a.clif",
        "sroa --explain a.clif",
        "compile -D a.clif",
        "test a.clif",
        "check a.clif",
        "completions bash",
    ];
    for line in lines {
        let (reader, writer) = io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(BINARY);
        command.current_dir(scratch.path("")).args(line.split(' '));
        let output = command.stdout(writer).output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{line}: {output:?}"
        );
    }
}

#[test]
fn help_and_completions() {
    let scratch = Scratch::new();
    for command in [
        "",
        "sroa",
        "compile",
        "test",
        "pass",
        "run",
        "interpret",
        "cat",
        "print-cfg",
        "bugpoint",
        "check",
    ] {
        assert_has(
            &scratch.run(&format!("{command} --help")).ok(),
            &["Example"],
        );
    }
    assert_has(&scratch.run("completions zsh").ok(), &["--slot-limit"]);
}
