//! Turns C types into Rust expressions of `api::Scalar` and `api::Shape`, and collects what those name.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use clang::{Entity, Type, TypeKind};
use regex_lite::Regex;

use crate::{
    header::{Header, name, value},
    rules::{Rules, first_match, matches},
};

/// Longer arrays are bit sets, which would fill a row with numbers.
const LONGEST_ARRAY: usize = 16;

pub struct Types<'h, 'u> {
    pub header: &'h Header<'u>,
    pub rules: &'static Rules,
    /// For each enum, its enumerators' names by value.
    pub enums: BTreeMap<String, BTreeMap<u32, String>>,
    /// For each enum of attributes, their shapes by value.
    pub attributes: BTreeMap<String, BTreeMap<u32, String>>,
    /// Each struct's shape.
    pub structs: BTreeMap<String, String>,
    documented_type: Regex,
}

impl<'h, 'u> Types<'h, 'u> {
    pub fn new(header: &'h Header<'u>, rules: &'static Rules) -> Self {
        let sentence =
            r"(?:type|(?:type|size) of th\w+ \w+) is (?:a )?(?:NUL-terminated )?(?:::)?([\w\[\]]+)";
        Self {
            header,
            rules,
            enums: BTreeMap::new(),
            attributes: BTreeMap::new(),
            structs: BTreeMap::new(),
            documented_type: Regex::new(sentence).expect("a valid pattern"),
        }
    }

    /// `None` for a type that is not one integer or pointer.
    pub fn scalar(&mut self, declared: Type<'u>) -> Option<String> {
        let actual = declared.get_canonical_type();
        if let Some(kind) = self.handle_kind(actual) {
            return Some(format!("Handle(HandleKind::{kind})"));
        }
        if let Some(enumeration) = self.enumeration(declared) {
            let names =
                self.enumerators(enumeration).into_iter().map(|(v, e)| (v, name(e))).collect();
            self.enums.insert(type_name(enumeration), names);
            return Some(format!("Enum(enums::{})", type_name(enumeration)));
        }
        let size = actual.get_sizeof().ok()?;
        match actual.get_kind() {
            TypeKind::Bool => Some("Bool".into()),
            TypeKind::Pointer => Some("Address".into()),
            TypeKind::Record if size == 8 && actual.get_fields()?.len() <= 1 => {
                Some("Handle(HandleKind::Other)".into())
            }
            _ if actual.is_signed_integer() => Some(format!("Signed({size})")),
            _ if actual.is_unsigned_integer() => Some(format!("Unsigned({size})")),
            _ => None,
        }
    }

    pub fn handle_kind(&self, actual: Type) -> Option<&'static str> {
        let spelling = actual.get_display_name();
        first_match(self.rules.handles, spelling.trim_start_matches("const "))
    }

    pub fn shape(&mut self, declared: Type<'u>) -> Result<String> {
        if let Some(scalar) = self.scalar(declared) {
            return Ok(format!("Scalar({scalar})"));
        }
        if let (Some(element), Some(length)) = (declared.get_element_type(), declared.get_size()) {
            return Ok(format!("Array(&{}, {length})", self.shape(element)?));
        }
        let actual = declared.get_canonical_type();
        let mut fields = Vec::new();
        for field in actual.get_fields().with_context(|| format!("cannot describe {declared:?}"))? {
            let shape = self.shape(field.get_type().context("a field without a type")?)?;
            fields.push(format!(
                "field({:?}, {}, {shape})",
                name(field),
                field.get_offset_of_field()? / 8
            ));
        }
        let constant = type_name(actual).to_uppercase();
        let shape = format!("Struct({}, &[{}])", actual.get_sizeof()?, fields.join(", "));
        self.structs.insert(constant.clone(), shape);
        Ok(format!("structs::{constant}"))
    }

    /// The function that gives the shape of each attribute's value.
    pub fn attribute_shapes(&mut self, declared: Type<'u>) -> Result<String> {
        let Some(enumeration) = self.enumeration(declared) else {
            bail!("attributes must be an enum")
        };
        let mut shapes = BTreeMap::new();
        for (value, attribute) in self.enumerators(enumeration) {
            if let Some(shape) = self.attribute_shape(attribute) {
                shapes.insert(value, shape);
            }
        }
        self.attributes.insert(type_name(enumeration), shapes);
        Ok(format!("attributes::{}", type_name(enumeration)))
    }

    fn attribute_shape(&mut self, attribute: Entity) -> Option<String> {
        let spelling = match first_match(self.rules.attribute_types, &name(attribute)) {
            Some(spelling) => spelling.to_owned(),
            None => {
                let comment = attribute.get_comment()?.replace('*', " ");
                let prose = comment.split_whitespace().collect::<Vec<_>>().join(" ");
                self.documented_type.captures(&prose)?[1].to_owned()
            }
        };
        match spelling.trim_end_matches(']').split_once('[') {
            None => self.shape_by_name(&spelling),
            Some(("char", length)) => Some(format!("Text({length})")),
            Some((element, length)) => {
                let length =
                    length.parse::<usize>().ok().filter(|&length| length <= LONGEST_ARRAY)?;
                Some(format!("Array(&{}, {length})", self.shape_by_name(element)?))
            }
        }
    }

    fn shape_by_name(&mut self, spelling: &str) -> Option<String> {
        match spelling {
            "bool" => Some("Scalar(Bool)".into()),
            "void*" => Some("Scalar(Address)".into()),
            _ => self.shape(self.header.get(spelling).ok()?.get_type()?).ok(),
        }
    }

    /// The enum behind a type, where `x32_t` is an integer that carries an `x_t`.
    fn enumeration(&self, declared: Type<'u>) -> Option<Type<'u>> {
        let carried = type_name(declared).strip_suffix("32_t").map(|stem| format!("{stem}_t"));
        let carried = carried.and_then(|name| self.header.get(&name).ok()?.get_type());
        let actual = carried.unwrap_or(declared).get_canonical_type();
        (actual.get_kind() == TypeKind::Enum && actual.get_sizeof() == Ok(4)).then_some(actual)
    }

    /// Of two enumerators with one value, the first declared is kept.
    fn enumerators(&self, enumeration: Type<'u>) -> BTreeMap<u32, Entity<'u>> {
        let extension =
            self.rules.enum_extensions.iter().find(|(name, _)| *name == type_name(enumeration));
        let belongs = |enumerator: &Entity| {
            enumerator.get_semantic_parent() == enumeration.get_declaration()
                || extension.is_some_and(|(_, pattern)| matches(pattern, &name(*enumerator)))
        };
        let members = self.header.enumerators.iter().copied().filter(belongs);
        members
            .filter(|&e| !matches(self.rules.placeholders, &name(e)))
            .rev()
            .map(|e| (value(e), e))
            .collect()
    }
}

pub fn type_name(of: Type) -> String {
    of.get_display_name().rsplit(' ').next().unwrap_or_default().to_owned()
}
