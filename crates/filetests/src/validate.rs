//! Our passes under the checker: which pass makes a difference, and a filetest that shows it.

use crate::input::PassOptions;
use crate::link::symbol;
use crate::passes::prepare;
use crate::print::print_compactly;
use crate::target;
use anyhow::Result;
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_sroa::Summary;
use cranelift_sroa_check::{
    Constant, Diagnoser, Difference, Options, Pointer, Rewritten, with_callees,
};
use cranelift_sroa_pipeline::{ConstantData, ModuleFile, Promise};
use std::time::Duration;

const TIME_TO_SHRINK: Duration = Duration::from_secs(30);

/// The options of a check on the output of `passes`: it knows what they know.
pub fn check_options(passes: &PassOptions, isa: &dyn TargetIsa) -> Result<Options> {
    let ModuleFile {
        facts, promises, ..
    } = passes.module_file(isa)?;
    let mut options = Options::default();
    options.rewritten_apart = !passes.settings.inline && passes.module.is_none();
    options.exports = facts.exports.map(|all| all.iter().map(symbol).collect());
    let constants = facts.constants.into_iter();
    options.constants = constants
        .map(|(name, data)| (symbol(&name), constant(data)))
        .collect();
    options.summaries = summaries(promises.functions)
        .map(|(name, it)| (symbol(&name), it))
        .collect();
    options.summaries_by_address = summaries(promises.addresses).collect();
    options.summaries_by_signature = summaries(promises.signatures).collect();
    Ok(options)
}

fn summaries<K>(all: impl IntoIterator<Item = (K, Promise)>) -> impl Iterator<Item = (K, Summary)> {
    (all.into_iter()).filter_map(|(key, promise)| Some((key, promise.summary?)))
}

fn constant(data: ConstantData) -> Constant {
    let pointers = data.pointers.iter().map(|pointer| Pointer {
        offset: pointer.offset as usize,
        symbol: symbol(&pointer.symbol),
        addend: pointer.addend,
    });
    Constant {
        pointers: pointers.collect(),
        bytes: data.bytes,
    }
}

/// What `passes` make of `functions`, without those that they drop, unless another unit has some.
pub fn rewrite(
    functions: &[Function],
    isa: &dyn TargetIsa,
    passes: &PassOptions,
) -> Result<Rewritten> {
    let mut functions = functions.to_vec();
    let outcomes = prepare(&mut functions, isa, passes)?;
    let changes = functions.iter().zip(&outcomes).flat_map(|(func, outcome)| {
        let changes = outcome.report.changes.iter();
        changes.map(|pass| (func.name.clone(), pass.name()))
    });
    let changes = changes.collect();
    let mut outcomes = outcomes.iter();
    if passes.module_file(isa)?.facts.inline_only.is_empty() {
        functions.retain(|_| outcomes.next().is_some_and(|outcome| !outcome.is_dropped));
    }
    Ok(Rewritten { functions, changes })
}

/// What is behind a difference.
pub struct Explanation {
    /// The function and the pass of the first change that makes it.
    pub culprit: Option<(UserFuncName, &'static str)>,
    /// The `--module` file that the filetest needs, if it needs one.
    pub module: Option<String>,
    comment: String,
    words: String,
    /// The rest of the filetest.
    body: String,
}

impl Explanation {
    /// Explains a difference that `passes` make to `functions`.
    pub fn of_passes(
        functions: &[Function],
        isa: &dyn TargetIsa,
        passes: &PassOptions,
        options: &Options,
        difference: &Difference,
    ) -> Result<Self> {
        // Its callers may go.
        let mut passes = passes.clone();
        (passes.also_exported).push(functions[difference.function].name.clone());
        let limited = |functions: &[Function], limit: Option<u64>| {
            let mut passes = passes.clone();
            let own = &mut passes.settings.options.change_limit;
            *own = limit.into_iter().chain(*own).min();
            rewrite(functions, isa, &passes).ok()
        };
        let diagnoser = Diagnoser {
            isa,
            options,
            rewrite: &limited,
        };
        let functions = diagnoser.isolate(functions, difference);
        let culprit = diagnoser.blame(&functions, &difference.input);
        let functions = diagnoser.shrink(functions, &difference.input, TIME_TO_SHRINK);
        Ok(Self {
            culprit,
            ..Self::new(&functions, isa, &passes, &passes.words, difference)?
        })
    }

    /// Explains a difference between two files: the filetest has both forms of the function, each
    /// with its callees. `None` if the function is gone.
    pub fn of_pair(
        [before, after]: [&[Function]; 2],
        isa: &dyn TargetIsa,
        passes: &PassOptions,
        difference: &Difference,
    ) -> Result<Option<Self>> {
        let name = &before[difference.function].name;
        let Some(partner) = after.iter().position(|func| func.name == *name) else {
            return Ok(None);
        };
        let mut functions = with_callees(before, difference.function);
        functions.extend(with_callees(after, partner));
        Self::new(&functions, isa, passes, " pairs", difference).map(Some)
    }

    fn new(
        functions: &[Function],
        isa: &dyn TargetIsa,
        passes: &PassOptions,
        words: &str,
        difference: &Difference,
    ) -> Result<Self> {
        let mut body = target::header(isa)?;
        for func in functions {
            body += &format!("\n{}", print_compactly(func, words));
        }
        let module = passes.module.as_ref().map(|_| passes.module_file(isa));
        Ok(Self {
            culprit: None,
            module: module.transpose()?.map(|file| file.to_json(Clone::clone)),
            comment: format!("Shrunk from {difference}").replace('\n', "\n;; "),
            words: words.to_owned(),
            body,
        })
    }

    /// A filetest that fails. `module_path` leads from it to [`Explanation::module`].
    pub fn filetest(&self, module_path: &str) -> String {
        let Self {
            comment,
            words,
            body,
            ..
        } = self;
        let module =
            (self.module.as_ref()).map_or(String::new(), |_| format!(" module={module_path}"));
        format!(";; {comment}\n\ntest check{words}{module}\n{body}")
    }
}
