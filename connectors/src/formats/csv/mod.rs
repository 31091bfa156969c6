//! CSV with a header.

mod cell;
mod record;
mod rows;

use super::{Format, Input, ReadError};
use record::{Header, Record};
use rows::Rows;
use serde::de::DeserializeOwned;
use std::io::Read;
use std::marker::PhantomData;

/// A header, and then a record in each row that is not blank.
///
/// The delimiter is a comma, a semicolon or a tab. Fields are found by name, whatever the order, case and spacing of
/// the columns, and other columns are ignored. An `Option` is `None` where its cell is empty, `NA`, `NaN` or `null`.
pub struct Csv<T> {
    rows: Rows,
    header: Header,
    records: PhantomData<fn() -> T>,
}

impl<T> Default for Csv<T> {
    fn default() -> Self {
        Csv { rows: Rows::default(), header: Header::default(), records: PhantomData }
    }
}

impl<T> Clone for Csv<T> {
    fn clone(&self) -> Self {
        Csv::default()
    }
}

impl<T: DeserializeOwned + 'static> Format for Csv<T> {
    type Record = T;
    const NAME: &'static str = "CSV";

    fn read_header(&mut self, input: &mut Input<impl Read>) -> Result<(), ReadError> {
        if let Some(row) = self.rows.next(input)? {
            self.header = Header::new(&row);
        }
        Ok(())
    }

    fn read_record(&mut self, input: &mut Input<impl Read>) -> Result<Option<T>, ReadError> {
        let Some(row) = self.rows.next(input)? else { return Ok(None) };
        let record = self.header.check_width(&row).and_then(|()| T::deserialize(Record::new(&self.header, &row)));
        record.map(Some).map_err(|error| ReadError::Unreadable { line: row.line, cause: error.to_string() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::read_all;
    use serde::Deserialize;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Flight {
        origin: String,
        dep_delay: Option<i32>,
    }

    fn flights(text: &str) -> Result<Vec<(String, Option<i32>)>, String> {
        let flights = read_all(Csv::<Flight>::default(), text.as_bytes())?;
        Ok(flights.into_iter().map(|flight| (flight.origin, flight.dep_delay)).collect())
    }

    #[test]
    fn files_as_people_save_them_give_the_same_records() {
        for text in [
            "origin,dep_delay\nEWR,-2\nJFK,NA\n",
            "\u{FEFF}origin,dep_delay\r\n\r\nEWR,-2\r\n,\r\nJFK,",
            "Dep Delay;year;ORIGIN\n -2 ;2013;EWR\nnull;2013;\"JFK\"\n",
            "origin\tdep_delay\t\rEWR\t-2.0\t\rJFK\tNULL\t\r",
            "dep_delay, note, origin\n-2, \"a, b\", EWR\nNaN, c, \"JFK\"\n",
            "sep=;\norigin;dep_delay\nEWR;-2\nJFK;\n",
        ] {
            assert_eq!(flights(text), Ok(vec![("EWR".into(), Some(-2)), ("JFK".into(), None)]), "{text:?}");
        }
    }

    #[test]
    fn text_is_kept_as_it_is_written() {
        let text = "origin,dep_delay\nNA,1\n\"a,\"\"b\"\"\r\n\nc\",2\n5\" pipe,3";
        let origins = Vec::from_iter(flights(text).unwrap().into_iter().map(|flight| flight.0));
        assert_eq!(origins, ["NA", "a,\"b\"\r\n\nc", "5\" pipe"]);
    }

    #[test]
    fn a_bad_row_is_named_with_its_cause() {
        let long = format!("origin,dep_delay\n\"EWR,1\n{}", "JFK,2\n".repeat(50));
        for (text, error) in [
            ("origin,dep_delay\n\nEWR,1.5\n", "3: column `dep_delay`: \"1.5\" is not a whole number that fits i32"),
            ("origin,dep_delay\nEWR,1,2\n", "2: the row has 3 cells, but the header on line 1 has 2"),
            ("origin,dep_delay\nEWR\n", "2: the row has 1 cells, but"),
            ("origin,dep_delay\nEWR,1\n\"JFK,2\nLGA,3\n", "3: a quote is not closed"),
            ("origin,dep_delay\n\"JFK,2\n\"LGA\",3\n", "2: a quote is not closed"),
            (&long, "2: the row is longer than 100 bytes"),
            ("from,dep_delay\nEWR,1\n", "2: the header on line 1 has no column `origin`"),
            ("Origin,ORIGIN\nEWR,JFK\n", "2: the header on line 1 has more than one column `origin`"),
        ] {
            let found = flights(text).unwrap_err();
            assert!(found.starts_with(error), "{found}");
        }
    }

    #[test]
    fn a_header_that_names_no_field_is_refused_even_if_all_are_optional() {
        #[derive(Debug, PartialEq, Deserialize)]
        struct Gust {
            gust: Option<f64>,
        }
        assert!(read_all(Csv::<Gust>::default(), b"1.5\n2.5\n").unwrap_err().contains("has none of the columns"));
    }

    #[test]
    fn rows_are_also_read_as_tuples_and_maps() {
        #[derive(Debug, PartialEq, Deserialize)]
        enum Sky {
            Clear,
        }
        let text = b"a,b,c\nTRUE,1e3,Clear\n";
        assert_eq!(read_all(Csv::<(bool, f64, Sky)>::default(), text).unwrap(), [(true, 1000.0, Sky::Clear)]);
        assert!(read_all(Csv::<(f64,)>::default(), b"a\nnan\n").unwrap_err().contains("is not a number"));
        let maps = read_all(Csv::<serde_json::Value>::default(), b"a,b\n007,-1.5\n").unwrap();
        assert_eq!(maps, [serde_json::json!({ "a": "007", "b": -1.5 })]);
    }
}
