//! Matches the shape of a record's type with a file's schema. That chooses the columns to read, and finds those that do
//! not fit.
//!
//! Parquet stores only the leaves of a schema. Each value has a *definition level*, which counts the optional and
//! repeated groups around it that are present, and a *repetition level*, which says at which list it starts an element.

use super::column_type::ColumnType;
use super::folders::{folder_values, typed};
use crate::excerpt::{excerpt, shortened};
use crate::files::parquet::shape::{ANY, Field, Kind, Shape};
use crate::formats::Warning;
use crate::formats::fields::plain_name;
use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{SchemaDescriptor, Type};

/// One place in a record, and where its value comes from.
pub struct Node {
    pub content: Content,
    /// It is null below this definition level. A place that has no column is at level 0.
    pub defined_at: i16,
    /// The first of its columns, among those that are read. It is beyond them all if it has none.
    pub first_leaf: usize,
    /// How many columns it has.
    pub leaves: usize,
    /// Its type cannot take a null, so a struct gives it its default if it has one.
    pub refuses_null: bool,
    /// Its name within a struct.
    pub name: String,
    /// What errors say of it: its path and both types.
    pub description: String,
}

pub enum Content {
    Scalar(ColumnType),
    /// A column of JSON for a type that does not want its text.
    Json,
    Folder(serde_json::Value),
    /// The file has no such column.
    Absent,
    /// The members of one that `is_positional` are all the fields of its type, in their order.
    Struct {
        members: Vec<Node>,
        is_positional: bool,
    },
    List(Repeated, Box<Node>),
    Map(Repeated, Box<[Node; 2]>),
}

/// The levels of the elements of a list or a map.
#[derive(Clone, Copy, Default)]
pub struct Repeated {
    /// It is empty below this definition level.
    pub filled_at: i16,
    pub repeats_at: i16,
}

pub struct Projection {
    pub root: Node,
    /// The index in the file of each column that is read, with its type.
    pub leaves: Vec<(usize, ColumnType)>,
    pub warnings: Vec<Warning>,
}

impl Projection {
    pub fn new(schema: &SchemaDescriptor, shape: &Shape, address: &str) -> Result<Projection, String> {
        let folders = folder_values(address);
        let mut matcher = Matcher { schema, folders, leaves: Vec::new(), warnings: Vec::new() };
        let root =
            Place { field: schema.root_schema(), path: String::new(), first_leaf: 0, levels: Repeated::default() };
        let root = match (&shape.inner().kind, &root.children()[..]) {
            (Kind::Struct { .. } | Kind::Tuple(_) | Kind::Map(..) | Kind::Any, _) => matcher.element(&root, shape)?,
            (_, [only]) => matcher.field(only, shape)?,
            _ => {
                return Err(format!(
                    "it has several columns, so its records must be structs, and not `{}`",
                    shape.short_name()
                ));
            }
        };
        Ok(Projection { root, leaves: matcher.leaves, warnings: matcher.warnings })
    }
}

/// A field of the file's schema.
struct Place<'a> {
    field: &'a Type,
    path: String,
    first_leaf: usize,
    /// Those of a value that is present here.
    levels: Repeated,
}

fn leaves_in(field: &Type) -> usize {
    if field.is_primitive() { 1 } else { field.get_fields().iter().map(|field| leaves_in(field)).sum() }
}

fn repetition_of(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

impl<'a> Place<'a> {
    fn path_to(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }

    fn children(&self) -> Vec<Place<'a>> {
        let mut next_leaf = self.first_leaf;
        let child = |field: &'a parquet::schema::types::TypePtr| {
            let (repetition, first_leaf) = (repetition_of(field), next_leaf);
            next_leaf += leaves_in(field);
            let levels = Repeated {
                filled_at: self.levels.filled_at + i16::from(repetition != Repetition::REQUIRED),
                repeats_at: self.levels.repeats_at + i16::from(repetition == Repetition::REPEATED),
            };
            Place { field, path: self.path_to(field.name()), first_leaf, levels }
        };
        if self.field.is_primitive() { Vec::new() } else { self.field.get_fields().iter().map(child).collect() }
    }

    /// The repeated group within a list or a map, and whether this is a map.
    fn entries(&self) -> Option<(Place<'a>, bool)> {
        let is_map = match self.field.get_basic_info().converted_type() {
            ConvertedType::LIST => false,
            ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE => true,
            _ => return None,
        };
        let [entries] = <[Place; 1]>::try_from(self.children()).ok()?;
        (repetition_of(entries.field) == Repetition::REPEATED)
            .then_some((Place { path: self.path.clone(), ..entries }, is_map))
    }
}

struct Matcher<'a> {
    schema: &'a SchemaDescriptor,
    folders: Vec<(String, String)>,
    leaves: Vec<(usize, ColumnType)>,
    warnings: Vec<Warning>,
}

fn misfit(path: &str, found: impl std::fmt::Display, shape: &Shape) -> String {
    format!("the column `{path}` is {found}, which does not fit `{}`", shape.short_name())
}

/// A name matches as it is spelled, or else whatever its case and separators, as in CSV.
fn find<'a, T>(field: &Field, among: &'a [T], name_of: impl Fn(&T) -> &str) -> Option<&'a T> {
    let plain_names = Vec::from_iter(field.names.iter().map(|name| plain_name(name)));
    let exact = among.iter().find(|item| field.names.contains(&name_of(item)));
    exact.or_else(|| among.iter().find(|item| plain_names.contains(&plain_name(name_of(item)))))
}

impl Matcher<'_> {
    /// Its columns are those that have been chosen since `first_leaf`.
    fn node(&self, content: Content, (defined_at, first_leaf): (i16, usize), shape: &Shape, found: String) -> Node {
        Node {
            content,
            defined_at,
            first_leaf: if self.leaves.len() > first_leaf { first_leaf } else { usize::MAX },
            leaves: self.leaves.len() - first_leaf,
            refuses_null: !matches!(shape.kind, Kind::Optional(_) | Kind::Any),
            name: String::new(),
            description: format!("{found}, read as `{}`", shape.short_name()),
        }
    }

    /// A field that is repeated by itself is a list, as older writers have it.
    fn field(&mut self, place: &Place, shape: &Shape) -> Result<Node, String> {
        match repetition_of(place.field) {
            Repetition::REPEATED => self.list(place, place, place.levels.filled_at - 1, shape),
            _ => self.element(place, shape),
        }
    }

    fn element(&mut self, place: &Place, shape: &Shape) -> Result<Node, String> {
        let (start, path) = ((place.levels.filled_at, self.leaves.len()), &place.path);
        if place.field.is_primitive() {
            let found = ColumnType::of(&self.schema.column(place.first_leaf));
            let is_parsed = found == ColumnType::Json && !matches!(shape.inner().kind, Kind::Text | Kind::Bytes);
            if !is_parsed && !found.fits(shape) {
                return Err(misfit(path, found, shape));
            }
            self.leaves.push((place.first_leaf, found));
            let content = if is_parsed { Content::Json } else { Content::Scalar(found) };
            return Ok(self.node(content, start, shape, format!("the column `{path}` of {found}")));
        }
        let Some((entries, is_map)) = place.entries() else { return self.group(place, shape) };
        let name = entries.field.name();
        match (&entries.children()[..], &shape.inner().kind) {
            ([key, value], kind) if is_map => {
                let (key_shape, value_shape) = match kind {
                    Kind::Map(key, value) => (&**key, &**value),
                    Kind::Any => (&ANY, &ANY),
                    Kind::List(_) => return self.list(&entries, &entries, start.0, shape),
                    _ => return Err(misfit(path, "MAP", shape)),
                };
                let parts = Box::new([self.field(key, key_shape)?, self.field(value, value_shape)?]);
                Ok(self.node(Content::Map(entries.levels, parts), start, shape, format!("the column `{path}` of MAP")))
            }
            // Older writers have no group around the element.
            ([element], _) if name != "array" && name != format!("{}_tuple", place.field.name()) => {
                self.list(&entries, &Place { path: path.clone(), ..*element }, start.0, shape)
            }
            _ => self.list(&entries, &entries, start.0, shape),
        }
    }

    fn list(&mut self, entries: &Place, element: &Place, defined_at: i16, shape: &Shape) -> Result<Node, String> {
        let element_shape = match &shape.inner().kind {
            Kind::List(element) => element,
            Kind::Tuple(parts) if parts.iter().all(|part| *part == parts[0]) => parts.first().unwrap_or(&ANY),
            Kind::Any | Kind::Tuple(_) => &ANY,
            _ => return Err(misfit(&entries.path, "LIST", shape)),
        };
        let start = (defined_at, self.leaves.len());
        let node = match std::ptr::eq(entries, element) {
            true => self.element(element, element_shape)?,
            false => self.field(element, element_shape)?,
        };
        let found = format!("the column `{}` of LIST", entries.path);
        Ok(self.node(Content::List(entries.levels, node.into()), start, shape, found))
    }

    fn group(&mut self, place: &Place, shape: &Shape) -> Result<Node, String> {
        let (start, children) = ((place.levels.filled_at, self.leaves.len()), place.children());
        let (is_root, mut members) = (place.path.is_empty(), Vec::new());
        let names = || shortened(&Vec::from_iter(children.iter().map(|child| child.field.name())).join(", "), 400);
        let is_positional = match &shape.inner().kind {
            Kind::Struct { fields, is_derived } => {
                for field in fields {
                    let node = match find(field, &children, |child| child.field.name()) {
                        Some(child) => self.field(child, &field.shape)?,
                        None => self.without_column(place, field, &names())?,
                    };
                    members.push(Node { name: field.name.into(), ..node });
                }
                *is_derived
            }
            Kind::Tuple(parts) if parts.len() == children.len() => {
                for (child, part) in children.iter().zip(parts) {
                    members.push(self.field(child, part)?);
                }
                true
            }
            kind @ (Kind::Map(..) | Kind::Any) => {
                let value = if let Kind::Map(_, value) = kind { value } else { &ANY };
                for child in &children {
                    members.push(Node { name: child.field.name().into(), ..self.field(child, value)? });
                }
                for (name, text) in self.folders.iter().filter(|_| is_root) {
                    let node = self
                        .folder(name, text, value)
                        .ok()
                        .filter(|_| members.iter().all(|member| member.name != *name));
                    members.extend(node.map(|node| Node { name: name.clone(), ..node }));
                }
                false
            }
            _ if is_root => return Err(format!("its columns ({}) do not fit `{}`", names(), shape.short_name())),
            _ => return Err(misfit(&place.path, format_args!("STRUCT({})", names()), shape)),
        };
        // Only a column can tell whether the group is null, and how long a list of it is.
        if !is_root && self.leaves.len() == start.1 {
            return Err(misfit(&place.path, format_args!("STRUCT({})", names()), shape));
        }
        let found = if is_root { "the row".into() } else { format!("the column `{}` of STRUCT", place.path) };
        Ok(self.node(Content::Struct { members, is_positional }, start, shape, found))
    }

    fn folder(&self, name: &str, text: &str, shape: &Shape) -> Result<Node, String> {
        let folder = excerpt(&format!("{name}={text}"));
        let value =
            typed(text, shape).ok_or_else(|| format!("the folder {folder} does not fit `{}`", shape.short_name()))?;
        let defined_at = value.is_null().into();
        Ok(self.node(Content::Folder(value), (defined_at, self.leaves.len()), shape, format!("the folder {folder}")))
    }

    fn without_column(&mut self, group: &Place, field: &Field, columns: &str) -> Result<Node, String> {
        if let Some((name, text)) = find(field, &self.folders, |(name, _)| name).filter(|_| group.path.is_empty()) {
            return self.folder(name, text, &field.shape);
        }
        let (path, wanted) = (group.path_to(field.name), field.shape.short_name());
        let description = format!("it has no column `{path}` for the field of type `{wanted}`; it has {columns}");
        if field.shape.is_optional() {
            self.warnings.push(Warning::new(&path, format!("{description}; the field is `None`")));
        } else if !field.may_have_default {
            return Err(format!("{description}; make the field an `Option`, or give it a `#[serde(default)]`"));
        }
        let node = self.node(Content::Absent, (1, self.leaves.len()), &field.shape, String::new());
        Ok(Node { description, refuses_null: !field.shape.is_optional(), ..node })
    }
}
