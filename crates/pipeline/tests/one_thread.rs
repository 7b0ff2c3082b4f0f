//! This has a process to itself, since it looks at `rayon`'s global pool.

use cranelift_codegen::Context;
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use cranelift_sroa_pipeline::SroaModule;

#[test]
fn no_pool_is_started_unless_the_pipeline_is_parallel() {
    let jit = JITModule::new(JITBuilder::new(default_libcall_names()).unwrap());
    let mut module = SroaModule::whole(jit);
    module.pipeline_mut().parallel = false;
    for func in
        cranelift_reader::parse_functions(&"function %f() { block0: return }\n".repeat(4)).unwrap()
    {
        let id = module.declare_anonymous_function(&func.signature).unwrap();
        module
            .define_function(id, &mut Context::for_function(func))
            .unwrap();
    }
    assert_eq!(
        module
            .finalize(JITModule::finalize_definitions)
            .unwrap()
            .len(),
        4
    );
    rayon::ThreadPoolBuilder::new()
        .build_global()
        .expect("there is no global pool yet");
}
