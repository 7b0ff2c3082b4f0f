//! Files as people save them, and bad files, for every command that reads files.

use crate::support::{PAIR, Run, Scratch, edited};

const COMMANDS: [&str; 11] = [
    "sroa FILE",
    "sroa FILE --inline",
    "compile -p -D FILE",
    "test FILE",
    "pass FILE x86_64 sroa",
    "run FILE",
    "interpret FILE",
    "check FILE",
    "cat FILE",
    "print-cfg FILE",
    "bugpoint -v FILE x86_64",
];

#[track_caller]
fn reads_like_the_clean_file(contents: impl AsRef<[u8]>) {
    let (clean, other) = (Scratch::with(PAIR), Scratch::with(contents));
    for command in COMMANDS.map(|command| command.replace("FILE", "a.clif")) {
        // `sroa` keeps the spacing of the header.
        let [got, wanted] = [&other, &clean].map(|s| s.run(&command).ok().replace('\t', " "));
        assert_eq!(got, wanted, "{command}");
    }
}

#[test]
fn crlf() {
    reads_like_the_clean_file(PAIR.replace('\n', "\r\n"));
}

#[test]
fn byte_order_mark() {
    reads_like_the_clean_file(format!("\u{feff}{PAIR}"));
}

#[test]
fn utf16() {
    let text = format!("\u{feff}{PAIR}");
    reads_like_the_clean_file(Vec::from_iter(
        text.encode_utf16().flat_map(u16::to_le_bytes),
    ));
}

#[test]
fn tabs() {
    reads_like_the_clean_file(PAIR.replace("    ", "\t").replace(' ', "\t"));
}

#[test]
fn no_break_spaces() {
    reads_like_the_clean_file(PAIR.replace(' ', "\u{a0}"));
}

#[test]
fn no_final_newline() {
    reads_like_the_clean_file(PAIR.trim_end());
}

#[test]
fn accents_in_comments() {
    let text = edited(PAIR, "The second field", "Le deuxième champ");
    reads_like_the_clean_file(&text);
    let latin1 = text.chars().map(|c| u8::try_from(c).unwrap());
    reads_like_the_clean_file(Vec::from_iter(latin1));
}

#[test]
fn standard_input() {
    let scratch = Scratch::with(PAIR);
    for command in COMMANDS {
        let piped = Run::of(
            scratch
                .command(&command.replace("FILE", "-"))
                .write_stdin(PAIR),
        );
        let named = scratch.run(&command.replace("FILE", "a.clif"));
        assert_eq!(piped.ok(), named.ok(), "{command}");
    }
}

#[track_caller]
fn is_refused(contents: impl AsRef<[u8]>, message: &[&str]) {
    let scratch = Scratch::with(contents);
    scratch.write("out", "precious");
    let writers = ["sroa FILE -o out", "compile FILE -o out"];
    for command in COMMANDS.into_iter().chain(writers) {
        scratch
            .run(&command.replace("FILE", "a.clif"))
            .fails_with(message);
    }
    assert_eq!(scratch.read("out"), "precious");
}

#[test]
fn syntax_error() {
    is_refused(
        edited(PAIR, "v3, v4", "v3 v4"),
        &["a.clif:16: expected ','"],
    );
}

#[test]
fn stray_character() {
    let text = edited(PAIR, "v2+4", "v2\u{2212}4");
    is_refused(text, &["a.clif:13: ", "the character '\u{2212}'"]);
}

#[test]
fn unknown_slot() {
    let text = edited(PAIR, "i64 ss0", "i64 ss7");
    is_refused(text, &["a.clif:11: undefined stack slot ss7"]);
}

#[test]
fn ill_typed_instruction() {
    let text = edited(PAIR, "v3, v4", "v3, v2");
    is_refused(text, &["a.clif:16: %sum", "has type i64, expected i32"]);
}

#[test]
fn cut_short() {
    is_refused(&PAIR[..PAIR.find(", v4").unwrap()], &["a.clif:16: "]);
    let header = &PAIR[..PAIR.find("\n\n").unwrap()];
    is_refused(header, &["a.clif:5: the file has no function"]);
    is_refused("", &["a.clif:1: the file has no function"]);
    is_refused("test run\n\"\n", &["a.clif:2: "]);
}

#[test]
fn binary_file() {
    is_refused(
        b"\x7fELF\x02\x01\0\xff",
        &["a.clif:1: this is a binary file"],
    );
    is_refused(b"\n\xfd\x89\x01", &["a.clif:2: invalid character"]);
}

#[test]
fn older_cranelift() {
    let text = edited(PAIR, "load.i32 notrap v2\n", "stack_load.i32 ss0\n");
    is_refused(
        text,
        &["a.clif:14: ", "older", "`stack_addr` and then `load`"],
    );
    let text = edited(PAIR, "iadd v3, v4", "iadd_imm v3, 2");
    is_refused(text, &["a.clif:16: ", "older", "`iconst` and then `iadd`"]);
}

#[test]
fn huge_entity_numbers() {
    let limit = "past the limit";
    is_refused(PAIR.replace("v5", "v2000000000"), &["a.clif:16: ", limit]);
    is_refused(PAIR.replace("ss0", "ss4000000000"), &["a.clif:8: ", limit]);
    is_refused(
        PAIR.replace("block0", "block999999999"),
        &["a.clif:10: ", limit],
    );
}

#[test]
fn text_on_which_the_reader_panics() {
    let text = edited(PAIR, "slot 8\n", "slot 8\n    dt0 = i32*gv0\n");
    is_refused(text, &["a.clif:9: ", "expected vector type"]);
}

#[test]
fn missing_file() {
    for command in COMMANDS {
        let run = Scratch::new().run(&command.replace("FILE", "a.clif"));
        run.fails_with(&["a.clif: cannot read the file"]);
    }
}
