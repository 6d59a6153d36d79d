// The parameters of letterbox.cuh and boxes.cuh. Every operand but the table is dense. The ops in ir/ops say what they
// mean.
#pragma once

#include "base.h"

namespace planish::cuda {

// As Fitting::Axis.
struct alignas(16) AxisFitting {
  int picture, stored, scaled, offset;
};

constexpr int kLetterboxThreads = 256;
constexpr int kLetterboxColumns = 64, kLetterboxRows = 16;  // Of a CTA.

struct LetterboxParams {
  u64 pictures, fittings, result;
  i64 room;  // The bytes for each picture.
  int width, height;
  Divisor tile_columns, tile_rows;
  bool nv12;
  bool swap;  // Of the first and last channels.
  int yuv_weights[5];
  float mean[3], scale[3], pad;
};

// As BoxTable::Scoring.
enum class Scoring : u8 { kClasses, kObjectness, kListed };

struct TableParams {
  u64 values, scores, classes;  // The last two are BestClass's results.
  i64 picture_stride;
  int boxes, box_stride, field_stride;
  int class_count, first_extra;
  Scoring scoring;
  bool centred;
};

constexpr int kBestClassThreads = 256;
constexpr int kLanesPerBox = 8;

struct BestClassParams {
  TableParams table;
  Divisor boxes;
  int total;  // Of all pictures.
  float least;
};

constexpr int kSuppressThreads = 1024;  // And the most candidates of a round.
constexpr int kSuppressBins = 256;

struct alignas(16) SuppressEntry {
  float shape[5];  // Corners; or, of an oriented box, its centre and covariance.
  int class_id;
  u64 key;
};

struct SuppressRoom {
  SuppressEntry sorted[kSuppressThreads];
  u64 keys[kSuppressThreads];
  int bins[kSuppressBins];
  u32 survivors[kSuppressThreads / 32];
  int count;
};

struct SuppressParams {
  TableParams table;
  u64 fittings, thresholds, rows, counts, numbers;
  int threshold_count;
  float confidence, iou;
  int capacity, candidates;
  int extras, point_size;
  float unit[2];
  bool every_class, agnostic;
};

}  // namespace planish::cuda
