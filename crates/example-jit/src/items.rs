//! The declarations of a program: its types, constants and function signatures.

use crate::types::{BOOL, Part, Type, TypeData, WORD};
use cranelift_codegen::ir::{AbiParam, Signature, types};
use cranelift_codegen::isa::CallConv;
use std::collections::HashMap;
use syn::spanned::Spanned;
use syn::{Error, Expr, Fields, FnArg, Item, ItemFn, Lit, Pat, Path, Result, ReturnType};

/// A value of at most this many parts is passed and returned in registers, any other by address.
const MAX_REGISTER_PARTS: usize = 4;

pub struct Items<'a> {
    types: HashMap<String, Type>,
    constants: HashMap<String, &'a Lit>,
    /// In the order of the source.
    pub functions: Vec<FunctionItem<'a>>,
}

pub struct FunctionItem<'a> {
    pub syntax: &'a ItemFn,
    pub params: Vec<(&'a Pat, Type)>,
    pub result: Type,
}

pub fn fail<T>(at: &impl Spanned, message: &str) -> Result<T> {
    Err(Error::new(at.span(), message))
}

/// The name that `path` consists of.
pub fn name_of(path: &Path) -> Result<String> {
    Ok(path.require_ident()?.to_string())
}

/// The registers in which a value of this type crosses a call, unless it goes by address.
pub fn register_parts(ty: &Type) -> Option<&[Part]> {
    let parts = ty.parts.as_deref()?;
    (parts.len() <= MAX_REGISTER_PARTS).then_some(parts)
}

impl<'a> Items<'a> {
    /// Reads the items in order, so a type must be declared before it is used.
    pub fn collect(file: &'a syn::File) -> Result<Self> {
        let scalars = [
            ("bool", BOOL),
            ("i64", WORD),
            ("usize", WORD),
            ("f32", types::F32),
            ("f64", types::F64),
        ];
        let scalars = scalars.map(|(name, ty)| (name.to_owned(), TypeData::scalar(ty)));
        let mut items = Self {
            types: HashMap::from(scalars),
            constants: HashMap::new(),
            functions: Vec::new(),
        };
        file.items.iter().try_for_each(|item| items.add(item))?;
        Ok(items)
    }

    pub fn named_type(&self, name: &syn::Ident) -> Result<Type> {
        let ty = self.types.get(&name.to_string()).cloned();
        ty.map_or_else(|| fail(name, "unknown type"), Ok)
    }

    /// The literal that `expr` is, or that it names.
    pub fn constant(&self, expr: &'a Expr) -> Option<&'a Lit> {
        match expr {
            Expr::Lit(literal) => Some(&literal.lit),
            Expr::Path(path) => self.constants.get(&name_of(&path.path).ok()?).copied(),
            _ => None,
        }
    }

    pub fn length(&self, expr: &'a Expr) -> Result<u32> {
        match self.constant(expr) {
            Some(Lit::Int(length)) => length.base10_parse(),
            _ => fail(expr, "expected a constant length"),
        }
    }

    pub fn resolve(&self, ty: &'a syn::Type) -> Result<Type> {
        match ty {
            syn::Type::Path(path) => self.named_type(path.path.require_ident()?),
            syn::Type::Reference(to) => Ok(TypeData::reference(self.resolve(&to.elem)?)),
            syn::Type::Tuple(tuple) => self.tuple(&tuple.elems),
            syn::Type::Array(array) => {
                array_type(ty, self.resolve(&array.elem)?, self.length(&array.len)?)
            }
            _ => fail(ty, "the language has no such type"),
        }
    }

    fn tuple(&self, elements: impl IntoIterator<Item = &'a syn::Type>) -> Result<Type> {
        let elements = elements.into_iter().map(|ty| self.resolve(ty));
        Ok(TypeData::tuple(elements.collect::<Result<Vec<_>>>()?))
    }

    fn record(&self, fields: &'a Fields) -> Result<Type> {
        let fields = fields.members().zip(fields);
        let fields = fields.map(|(name, field)| Ok((field_name(&name), self.resolve(&field.ty)?)));
        Ok(TypeData::record(fields.collect::<Result<Vec<_>>>()?))
    }

    fn add(&mut self, item: &'a Item) -> Result<()> {
        match item {
            Item::Const(item) => {
                let Some(literal) = self.constant(&item.expr) else {
                    return fail(&item.expr, "expected a literal");
                };
                self.constants.insert(item.ident.to_string(), literal);
            }
            Item::Struct(item) => {
                let ty = self.record(&item.fields)?;
                self.types.insert(item.ident.to_string(), ty);
            }
            Item::Enum(item) => {
                let variants = (item.variants.iter())
                    .map(|variant| Ok((variant.ident.to_string(), self.record(&variant.fields)?)))
                    .collect::<Result<Vec<_>>>()?;
                let Some(ty) = TypeData::tagged_union(variants) else {
                    return fail(item, "an enum cannot hold an array");
                };
                self.types.insert(item.ident.to_string(), ty);
            }
            Item::Fn(syntax) => {
                let params = syntax.sig.inputs.iter().map(|param| match param {
                    FnArg::Typed(param) => Ok((&*param.pat, self.resolve(&param.ty)?)),
                    FnArg::Receiver(_) => fail(param, "the language has no methods"),
                });
                self.functions.push(FunctionItem {
                    syntax,
                    params: params.collect::<Result<_>>()?,
                    result: match &syntax.sig.output {
                        ReturnType::Type(_, ty) => self.resolve(ty)?,
                        ReturnType::Default => TypeData::unit(),
                    },
                });
            }
            _ => return fail(item, "the language has no such item"),
        }
        Ok(())
    }
}

impl FunctionItem<'_> {
    /// A result that goes by address is written through the first parameter.
    pub fn signature(&self, call_conv: CallConv) -> Signature {
        let registers = |parts: &[Part]| parts.iter().map(|part| AbiParam::new(part.ty)).collect();
        let address = vec![AbiParam::new(WORD)];
        let mut signature = Signature::new(call_conv);
        match register_parts(&self.result) {
            Some(parts) => signature.returns = registers(parts),
            None => signature.params = address.clone(),
        }
        for (_, ty) in &self.params {
            let params = register_parts(ty).map_or_else(|| address.clone(), registers);
            signature.params.extend(params);
        }
        signature
    }
}

pub fn array_type(at: &impl Spanned, element: Type, length: u32) -> Result<Type> {
    TypeData::array(element, length).map_or_else(|| fail(at, "the array is too large"), Ok)
}

pub fn field_name(member: &syn::Member) -> String {
    match member {
        syn::Member::Named(name) => name.to_string(),
        syn::Member::Unnamed(position) => position.index.to_string(),
    }
}
