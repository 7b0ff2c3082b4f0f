//! Names such as `userextname0`, which `Function::display` prints and does not define.
//!
//! The reader takes one for an index into the function's table of names, where it finds nothing, or
//! a callee that has no more to do with it. So each gets a name of its own, in a namespace that
//! only its function uses.

use super::words::words;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, GlobalValue, GlobalValueData, UserExternalName,
};

/// The namespace of a file's first function. No module has so many.
const FIRST_NAMESPACE: u32 = 4_000_000_000;

/// `lines` are the text of `func`, which is at `position` among the functions.
pub(super) fn define_names<'a>(
    func: &mut Function,
    position: usize,
    lines: impl Iterator<Item = &'a str>,
) {
    let number = |word: &str, prefix| word.strip_prefix(prefix)?.parse::<u32>().ok();
    // The entity that is being declared.
    let (mut global, mut callee) = (None, None);
    for word in lines.flat_map(words) {
        if let Some(index) = number(word, "userextname") {
            let own = UserExternalName::new(FIRST_NAMESPACE + position as u32, index);
            let own = ExternalName::User(func.declare_imported_user_function(own));
            if let Some(GlobalValueData::Symbol { name, .. }) =
                global.and_then(|global| func.global_values.get_mut(global))
            {
                *name = own;
            } else if let Some(data) = callee.and_then(|it| func.dfg.ext_funcs.get_mut(it)) {
                data.name = own;
            }
        } else if let next @ ((Some(_), _) | (_, Some(_))) = (
            number(word, "gv").and_then(GlobalValue::with_number),
            number(word, "fn").and_then(FuncRef::with_number),
        ) {
            (global, callee) = next;
        }
    }
}

/// The text of `name` in the function at `position`. Only there does `userextname0` mean the same
/// when it is read again, so a copy that the inliner has made is spelt in full.
pub(crate) fn spell(name: &UserExternalName, position: Option<usize>) -> String {
    let owner = name.namespace.checked_sub(FIRST_NAMESPACE);
    match owner.is_some_and(|owner| Some(owner as usize) == position) {
        true => format!("userextname{}", name.index),
        false => name.to_string(),
    }
}
