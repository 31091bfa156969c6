//! The shape of a record's type, as its `Deserialize` shows it: its fields, and what each of them takes.

use super::probe::{Answer, Ask, INSTANT, Question, Request, Step};

/// A type that is nested more deeply is taken to have no fixed shape.
const DEEPEST: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The type as Rust spells it in full.
    pub type_name: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Integer {
        bits: u8,
        is_signed: bool,
    },
    Float {
        bits: u8,
    },
    Text,
    /// An enum whose variants have no data.
    Variant,
    Bytes,
    Instant,
    LocalTime,
    Date,
    Optional(Box<Shape>),
    List(Box<Shape>),
    Map(Box<Shape>, Box<Shape>),
    Tuple(Vec<Shape>),
    /// One that `is_derived` also takes its fields as a sequence, in this order.
    Struct {
        fields: Vec<Field>,
        is_derived: bool,
    },
    /// Its shape depends on its value, as with `flatten`, an enum with data, or a type that holds itself.
    Any,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: &'static str,
    /// Its name, and any aliases.
    pub names: &'static [&'static str],
    pub shape: Shape,
    /// It has a default, or whether it has could not be found out.
    pub may_have_default: bool,
}

pub static ANY: Shape = Shape { type_name: "any value", kind: Kind::Any };

impl Shape {
    pub fn of(ask: Ask) -> Shape {
        Tracer { ask, path: Vec::new(), enclosing: Vec::new() }.shape()
    }

    pub fn is_optional(&self) -> bool {
        matches!(self.kind, Kind::Optional(_))
    }

    /// What is inside any `Option`.
    pub fn inner(&self) -> &Shape {
        if let Kind::Optional(inner) = &self.kind { inner.inner() } else { self }
    }

    pub fn is_byte(&self) -> bool {
        self.kind == Kind::Integer { bits: 8, is_signed: false }
    }

    /// Its name with no modules, as in `Option<String>`.
    pub fn short_name(&self) -> String {
        let is_in_path = |letter: char| letter.is_alphanumeric() || "_:{}".contains(letter);
        let paths = self.type_name.split_inclusive(|letter| !is_in_path(letter));
        paths.map(|path| path.rsplit("::").next().unwrap_or(path)).collect()
    }
}

struct Tracer {
    ask: Ask,
    path: Vec<Step>,
    /// The names of the types around the place of `path`.
    enclosing: Vec<&'static str>,
}

impl Tracer {
    fn ask(&self, question: Question) -> Option<Answer> {
        (self.ask)(&self.path, question)
    }

    fn affirms(&self, question: Question) -> bool {
        matches!(self.ask(question), Some(Answer::Yes))
    }

    fn within(&mut self, step: Step) -> Shape {
        self.path.push(step);
        let shape = self.shape();
        self.path.pop();
        shape
    }

    fn shape(&mut self) -> Shape {
        let Some(Answer::Request(request, type_name)) = self.ask(Question::Request) else { return ANY.clone() };
        if self.enclosing.contains(&type_name) || self.path.len() > DEEPEST {
            return Shape { type_name, kind: Kind::Any };
        }
        self.enclosing.push(type_name);
        let kind = match request {
            Request::Bool => Kind::Bool,
            Request::Integer { bits, is_signed } => Kind::Integer { bits, is_signed },
            Request::Float { bits } => Kind::Float { bits },
            Request::Text => self.time().unwrap_or(Kind::Text),
            Request::Any => self.time().unwrap_or(Kind::Any),
            Request::Bytes => Kind::Bytes,
            Request::Optional => Kind::Optional(self.within(Step::Inner).into()),
            Request::List => Kind::List(self.within(Step::Element(0)).into()),
            Request::Map => match self.within(Step::Key) {
                Shape { kind: Kind::Any, .. } => Kind::Any,
                key => Kind::Map(key.into(), self.within(Step::Value).into()),
            },
            Request::Tuple(length) => Kind::Tuple((0..length).map(|index| self.within(Step::Element(index))).collect()),
            Request::Struct(names) => self.fields(names),
            Request::Enum(names) if names.iter().all(|name| self.affirms(Question::HasUnitVariant(name))) => {
                Kind::Variant
            }
            Request::Enum(_) | Request::Identifier | Request::Unit => Kind::Any,
        };
        self.enclosing.pop();
        Shape { type_name, kind }
    }

    /// A type is a time if it takes one as text, and refuses the same text in month 13. That holds for other crates too.
    fn time(&self) -> Option<Kind> {
        let samples = [(INSTANT, Kind::Instant), (&INSTANT[..19], Kind::LocalTime), (&INSTANT[..10], Kind::Date)];
        let misfits = ["2001-13-03T04:05:06Z", "2001-13-03T04:05:06", "2001-13-03"];
        let takes = |text| self.affirms(Question::Accepts(text));
        samples
            .into_iter()
            .zip(misfits)
            .find(|((text, _), misfit)| takes(text) && !takes(misfit))
            .map(|((_, kind), _)| kind)
    }

    fn fields(&mut self, names: &'static [&'static str]) -> Kind {
        let resolver =
            if let Some(Answer::Resolver(resolver)) = self.ask(Question::Resolver) { resolver } else { None };
        // serde lists the aliases of a field beside its name.
        let groups = names.chunk_by(|a, b| resolver.is_some_and(|resolve| resolve(a) == resolve(b)));
        let field = |(index, names): (usize, &'static [&'static str])| {
            let name = match (names.len() > 1).then(|| self.ask(Question::NameOf(names[0]))) {
                Some(Some(Answer::Name(name))) => name,
                _ => names[0],
            };
            let may_have_default = !matches!(self.ask(Question::HasDefault(index)), Some(Answer::No));
            Field { name, names, shape: self.within(Step::Field(name)), may_have_default }
        };
        Kind::Struct { fields: groups.enumerate().map(field).collect(), is_derived: resolver.is_some() }
    }
}

#[cfg(test)]
mod tests {
    use super::super::probe::ask;
    use super::*;
    use serde::Deserialize;
    use std::collections::BTreeMap;

    fn outline(shape: &Shape) -> String {
        let field = |field: &Field| {
            format!("{}{}: {}", field.name, if field.may_have_default { "?" } else { "" }, outline(&field.shape))
        };
        match &shape.kind {
            Kind::Optional(inner) => format!("maybe {}", outline(inner)),
            Kind::List(element) => format!("[{}]", outline(element)),
            Kind::Map(key, value) => format!("{} => {}", outline(key), outline(value)),
            Kind::Tuple(parts) => format!("({})", Vec::from_iter(parts.iter().map(outline)).join(", ")),
            Kind::Struct { fields, .. } => format!("{{{}}}", Vec::from_iter(fields.iter().map(field)).join(", ")),
            Kind::Integer { .. } => shape.short_name(),
            other => format!("{other:?}"),
        }
    }

    #[test]
    #[expect(dead_code, reason = "only the shape is read")]
    fn a_type_shows_its_shape_without_a_record() {
        #[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
        enum Side {
            Buy,
            Sell,
        }

        #[derive(Deserialize)]
        struct Order {
            #[serde(alias = "a", alias = "z")]
            id: std::num::NonZeroU32,
            #[serde(default)]
            sides: BTreeMap<Side, (crate::IsoTime, char)>,
            outcome: Option<Result<u8, String>>,
            parts: Vec<Order>,
        }

        let shape = Shape::of(ask::<Order>);
        let expected = "{id: NonZero<u32>, sides?: Variant => (Instant, Text), outcome: maybe Any, parts: [Any]}";
        assert_eq!(outline(&shape), expected);
        assert_eq!(Shape::of(ask::<Option<Vec<String>>>).short_name(), "Option<Vec<String>>");
    }
}
