//! Tests that start real servers and call the module as a client.
//!
//! | Variable         | Meaning                                 | Default                        |
//! | ---------------- | --------------------------------------- | ------------------------------ |
//! | `REDIS_SERVER`   | The server program                      | `redis-server`                 |
//! | `REDIS_CLI`      | The client that runs the transcripts    | `redis-cli`                    |
//! | `SIGN_MODULE`    | The module file                         | this checkout's release build  |
//! | `SERVER_CONFIG`  | Extra config lines, separated by `;`    | none                           |
//! | `SERVER_WRAPPER` | A prefix for the server, say `valgrind` | none                           |

mod acl;
mod atomicity;
mod bitmap_encodings;
mod cases;
mod clock;
mod cluster;
mod edge_cases;
mod fixture;
mod index;
mod key_specs;
mod lifecycle;
mod limits;
mod long_history;
mod long_writes;
mod memory;
mod metadata;
mod mutation;
mod mutator;
mod notifications;
mod once;
mod other_module;
mod persistence;
mod protocols;
mod queries;
mod schemes;
mod server_semantics;
mod spring_keys;
mod traffic;
mod transcripts;
mod upgrade;

// One binary holds all of these tests, because linking is slow.
#[path = "../property/model/mod.rs"]
mod model;
#[path = "../property/mod.rs"]
mod property;
#[path = "../support/mod.rs"]
mod support;
