//! Tests on Apache Kafka itself, which `.ci/kafka` runs. They need Java and Maven; `--skip real::` leaves them out.

mod brokers;
mod faults;
mod security;
mod sink;
mod source;
mod tutorial;
