//! Describes each function of a library's tables.

use anyhow::{Context, Result, bail, ensure};
use clang::{Entity, Type, TypeKind};

use crate::{
    header::{name, value},
    rules::{Pointer, Table, first_match, matches},
    types::{Types, type_name},
};

pub struct Function {
    pub id: usize,
    pub name: String,
    pub domain: &'static str,
    pub params: Vec<Param>,
    /// An expression of `api::Returns`.
    pub returns: String,
    pub blocking: bool,
}

pub struct Param {
    /// An expression of `api::Param`.
    pub description: String,
    /// The size of a struct that is passed on the stack.
    pub by_value: Option<usize>,
}

pub fn functions(types: &mut Types) -> Result<Vec<Function>> {
    let mut functions = Vec::new();
    for table in types.rules.tables {
        let fields = types.header.get(table.name)?.get_type().and_then(|table| table.get_fields());
        let slots = fields.context("a table must be a struct")?.into_iter().map(name);
        // The first field is the table's version.
        for (slot, field) in slots.skip(1).enumerate() {
            let declaration = types.header.get(field.trim_end_matches("_fn"))?;
            functions.push(function(types, table, slot, declaration).context(field)?);
        }
    }
    Ok(functions)
}

fn function<'u>(
    types: &mut Types<'_, 'u>,
    table: &Table,
    slot: usize,
    declaration: Entity<'u>,
) -> Result<Function> {
    ensure!(!declaration.is_variadic(), "a wrapper cannot forward variadic arguments");
    let result = declaration.get_result_type().context("not a function")?;
    let returns = if result.get_kind() == TypeKind::Void {
        "Returns::Nothing".to_owned()
    } else {
        let scalar = types.scalar(result).context("the result is not in an integer register")?;
        let variant = if type_name(result) == types.rules.status { "Status" } else { "Value" };
        format!("Returns::{variant}({scalar})")
    };
    let name = name(declaration);
    let siblings = declaration.get_arguments().unwrap_or_default();
    let params =
        siblings.iter().map(|&one| param(types, &name, &siblings, one)).collect::<Result<_>>()?;
    let blocking = types.rules.blocking.iter().any(|pattern| matches(pattern, &name));
    Ok(Function {
        id: table.first_id + slot,
        name,
        domain: table.domain,
        params,
        returns,
        blocking,
    })
}

fn param<'u>(
    types: &mut Types<'_, 'u>,
    function: &str,
    siblings: &[Entity<'u>],
    declaration: Entity<'u>,
) -> Result<Param> {
    let name = name(declaration);
    let declared = declaration.get_type().context("a parameter without a type")?;
    let Some(scalar) = types.scalar(declared) else {
        // The System V ABI passes floats and structs of up to 16 bytes in ways that wrappers do not model.
        let size = declared.get_sizeof()?;
        ensure!(
            size > 16 && declared.get_alignof()? <= 8,
            "{name} is neither one integer nor a struct on the stack"
        );
        return Ok(Param {
            description: format!("value({name:?}, Omitted)"),
            by_value: Some(size),
        });
    };
    let rule = first_match(types.rules.pointers, &format!("{function}.{name}"));
    let description = match target(types, declared, rule, siblings)? {
        Some((target, when)) => format!("pointer({name:?}, {target}, {when})"),
        None => format!("value({name:?}, {scalar})"),
    };
    Ok(Param { description, by_value: None })
}

/// Expressions of `api::Target` and `api::When`, for a pointer that is followed.
fn target<'u>(
    types: &mut Types<'_, 'u>,
    declared: Type<'u>,
    rule: Option<Pointer>,
    siblings: &[Entity<'u>],
) -> Result<Option<(String, String)>> {
    let actual = declared.get_canonical_type();
    let Some(pointee) = declared.get_pointee_type().or(actual.get_pointee_type()) else {
        return Ok(None);
    };
    if types.handle_kind(actual).is_some() {
        return Ok(None);
    }
    let sibling =
        |pattern: &str| match siblings.iter().position(|&one| matches(pattern, &name(one))) {
            Some(index) => Ok(index),
            None => bail!("no parameter matches {pattern}"),
        };
    let target = match (rule, pointee.get_canonical_type().get_kind()) {
        (Some(Pointer::Attribute(attribute)), _) => {
            let index = sibling(attribute)?;
            let shapes = types.attribute_shapes(siblings[index].get_type().context("no type")?)?;
            format!("Attribute({index}, {shapes})")
        }
        (Some(Pointer::Address), _) | (_, TypeKind::Void | TypeKind::FunctionPrototype) => {
            return Ok(None);
        }
        (Some(Pointer::Counted(count) | Pointer::AlwaysCounted(count)), _) => {
            format!("Counted({}, {})", sibling(count)?, types.shape(pointee)?)
        }
        (Some(Pointer::Bits(count)), _) => {
            format!("Bits({}, {})", sibling(count)?, types.shape(pointee)?)
        }
        (Some(Pointer::SelfSized), _) => format!("SelfSized({})", types.shape(pointee)?),
        (_, TypeKind::CharS) if pointee.is_const_qualified() => "One(STRING)".to_owned(),
        _ => format!("One({})", types.shape(pointee)?),
    };
    let when = match rule {
        Some(Pointer::AlwaysCounted(_)) => "Always".to_owned(),
        Some(Pointer::AlsoOn(status)) => {
            format!("SuccessOr({:#x})", value(types.header.get(status)?))
        }
        Some(Pointer::Unless(result)) => format!("Unless({result:#x})"),
        _ => "Success".to_owned(),
    };
    Ok(Some((target, when)))
}
