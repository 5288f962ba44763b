// Reading the models of TF-Text's fast ops: FlatBuffers that hold a double-array trie. Every read is checked,
// and one outside the buffer gives zero.
#pragma once

#include "base/str.h"

// The little-endian word at that index.
static inline uint32_t flat_word(Str words, size_t index) {
  uint32_t word = 0;
  if (index < words.size / sizeof word) memcpy(&word, words.data + index * sizeof word, sizeof word);
  return word;
}

// The fields of the buffer's root table, by their place in the schema. An absent one is zero or empty.
uint32_t flat_integer(Str buffer, int field);
bool flat_bool(Str buffer, int field);
Str flat_vector(Str buffer, int field, size_t element_size);  // Its bytes. A string is a vector of bytes.
// One of a vector of strings.
Str flat_string_in(Str buffer, Str vector, size_t index);

// A trie in the layout of the darts-clone library. A node is the index of its word, and the root is 0.
static inline uint32_t trie_children(Str trie, uint32_t node) {
  uint32_t unit = flat_word(trie, node);
  return node ^ (unit >> 10 << (unit & 0x200 ? 8 : 0));
}

// Moves along all of the bytes, or else stays.
static inline bool trie_follow(Str trie, uint32_t *node, Str bytes) {
  uint32_t at = *node;
  for (size_t i = 0; i < bytes.size; i++) {
    uint8_t byte = (uint8_t)bytes.data[i];
    at = trie_children(trie, at) ^ byte;
    if ((flat_word(trie, at) & 0x800000ff) != byte) return false;
  }
  *node = at;
  return true;
}

// False if no key ends at the node.
static inline bool trie_value(Str trie, uint32_t node, uint32_t *value) {
  if (!(flat_word(trie, node) & 0x100)) return false;
  *value = flat_word(trie, trie_children(trie, node)) & 0x7fffffff;
  return true;
}
