//! The calls of librdkafka that the crate rdkafka does not wrap.

#![expect(unsafe_code, reason = "they are calls of a C library")]

use super::client::{Consumer, Listener};
use super::offsets::Partition;
use rdkafka::admin::AdminClient;
use rdkafka::bindings as sys;
use rdkafka::client::OAuthToken;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::time::Duration;

/// An admin client is never polled, so it cannot ask for a token as the others do.
pub fn set_token(admin: &AdminClient<Listener>, token: OAuthToken) -> Result<(), String> {
    let text = |text: String| CString::new(text).map_err(|_| "the token has a NUL in it");
    let (value, principal, mut cause) = (text(token.token)?, text(token.principal_name)?, [0u8; 256]);
    // SAFETY: the client and the strings outlive the call, which writes at most `cause.len()` bytes.
    let code = unsafe {
        sys::rd_kafka_oauthbearer_set_token(
            admin.inner().native_ptr(),
            value.as_ptr(),
            token.lifetime_ms,
            principal.as_ptr(),
            null_mut(),
            0,
            cause.as_mut_ptr().cast(),
            cause.len(),
        )
    };
    match Code::from(code) {
        Code::NoError => Ok(()),
        _ => Err(CStr::from_bytes_until_nul(&cause).unwrap_or_default().to_string_lossy().into()),
    }
}

/// The end of a partition's log, open transactions included, as the last fetch gave it. It makes no request.
pub fn high_watermark(consumer: &Consumer, partition: &Partition) -> Option<i64> {
    let (topic, mut low, mut high) = (CString::new(&*partition.topic).ok()?, -1, -1);
    let client = consumer.client().native_ptr();
    // SAFETY: the client, the string and the two numbers outlive the call. After an error the numbers are unchanged.
    unsafe { sys::rd_kafka_get_watermark_offsets(client, topic.as_ptr(), partition.number, &mut low, &mut high) };
    (high >= 0).then_some(high)
}

/// An object of the library, with the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: nothing else owns the object, and the function is the one for its type.
            unsafe { (self.1)(self.0) }
        }
    }
}

/// The two halves of the id that `broker` knows a topic by, or none if it gives none, as before Kafka 2.8.
pub fn topic_id(consumer: &Consumer, broker: i32, topic: &str, timeout: Duration) -> Result<Option<(i64, i64)>, Code> {
    let (client, topic) = (consumer.client().native_ptr(), CString::new(topic).map_err(|_| Code::InvalidTopic)?);
    let (millis, mut cause) = (timeout.as_millis() as i32, [0; 256]);
    let check = |code| Some(Code::from(code)).filter(|&code| code != Code::NoError).map_or(Ok(()), Err);
    // SAFETY: each object lives until the end of the block, and the request copies its arguments. The descriptions
    // belong to the event, and are read only if the library says that there is one.
    unsafe {
        let options =
            sys::rd_kafka_AdminOptions_new(client, sys::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let options = Owned(options, sys::rd_kafka_AdminOptions_destroy);
        check(sys::rd_kafka_AdminOptions_set_request_timeout(options.0, millis, cause.as_mut_ptr(), cause.len()))?;
        check(sys::rd_kafka_AdminOptions_set_broker(options.0, broker, cause.as_mut_ptr(), cause.len()))?;
        let names = sys::rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        let names = Owned(names, sys::rd_kafka_TopicCollection_destroy);
        let queue = Owned(sys::rd_kafka_queue_new(client), sys::rd_kafka_queue_destroy);
        sys::rd_kafka_DescribeTopics(client, names.0, options.0, queue.0);
        let event = Owned(sys::rd_kafka_queue_poll(queue.0, 2 * millis), sys::rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(Code::OperationTimedOut);
        }
        check(sys::rd_kafka_event_error(event.0))?;
        let (result, mut count) = (sys::rd_kafka_event_DescribeTopics_result(event.0), 0);
        let descriptions = sys::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count == 0 {
            return Ok(None);
        }
        check(sys::rd_kafka_error_code(sys::rd_kafka_TopicDescription_error(*descriptions)))?;
        let id = sys::rd_kafka_TopicDescription_topic_id(*descriptions);
        let halves = (sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id));
        Ok((halves != (0, 0)).then_some(halves))
    }
}
