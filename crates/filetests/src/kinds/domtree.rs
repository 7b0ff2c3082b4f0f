//! `test domtree`: `; dominates:` comments, then the orders of the blocks through filecheck.

use super::check::{AtLine, Check};
use super::expect::directives;
use anyhow::{Result, bail};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, Function};
use std::collections::HashSet;

pub(super) fn test(check: &Check) -> Result<()> {
    check.file.verify()?;
    check.each_function(check.file.functions.clone(), |index, func| {
        let tree = DominatorTree::with_function(&func, &ControlFlowGraph::with_function(&func));
        check_annotations(check, index, &func, &tree)?;
        check.filecheck(index, &orders(&func, &tree))
    });
    Ok(())
}

fn check_annotations(
    check: &Check,
    index: usize,
    func: &Function,
    tree: &DominatorTree,
) -> Result<()> {
    let file = check.file;
    let mut annotated = HashSet::new();
    for comment in directives(check, index, "dominates:") {
        let fail = |message| AtLine(file.source.line_of(comment.text), message);
        let AnyEntity::Inst(inst) = comment.entity else {
            bail!(fail("`dominates:` must follow an instruction".to_owned()));
        };
        for name in comment.text.split_whitespace() {
            let Some(AnyEntity::Block(block)) = file.details[index].map.lookup_str(name) else {
                bail!(fail(format!("there is no block `{name}`")));
            };
            if !annotated.insert(block) {
                bail!(fail(format!("{block} is named twice")));
            }
            match tree.idom(block) {
                idom if idom == func.layout.inst_block(inst) => {}
                Some(idom) => bail!(fail(format!("{idom} immediately dominates {block}"))),
                None => bail!(fail(format!("nothing dominates {block}"))),
            }
        }
    }
    for block in func.layout.blocks().filter(|b| !annotated.contains(b)) {
        if let Some(idom) = tree.idom(block) {
            bail!("{idom} immediately dominates {block}, and no comment says so");
        }
    }
    Ok(())
}

fn orders(func: &Function, tree: &DominatorTree) -> String {
    let list = |blocks: &[Block]| -> String { blocks.iter().map(|b| format!(" {b}")).collect() };
    let mut text = format!("cfg_postorder:{}\n", list(tree.cfg_postorder()));
    text += "domtree_preorder {\n";
    let mut stack = Vec::from_iter(func.layout.entry_block());
    while let Some(block) = stack.pop() {
        let children: Vec<Block> = tree.children(block).collect();
        text += &format!("    {block}:{}\n", list(&children));
        stack.extend(children.iter().rev());
    }
    text + "}\n"
}
