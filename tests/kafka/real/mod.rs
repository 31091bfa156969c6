//! Tests on Apache Kafka itself, which `.ci/kafka` runs. They need Java and Maven; `--skip real::` leaves them out.

mod brokers;
mod faults;
#[cfg(all(feature = "avro", feature = "protobuf"))]
mod formats;
mod java;
mod security;
mod sink;
mod source;
mod tutorial;
