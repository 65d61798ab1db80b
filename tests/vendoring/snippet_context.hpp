// The declarations that the manual's C++ fragments assume. A fragment may shadow any of them.
#pragma once

#include <linux/videodev2.h>

#include <cstdio>
#include <iostream>
#include <snellen/snellen.hpp>

extern snellen::Result<snellen::FaceScorer> scorer;
extern snellen::Result<snellen::Detector> detector;
extern snellen::Workspace workspace;
extern snellen::ImageView frame, face;
extern std::uint8_t *pixels, *bytes, *buffer, *rgb, *mapped[];
extern v4l2_pix_format format;
extern v4l2_buffer dequeued;
extern snellen::Plane y, u, v;
extern int width, height, chroma_pixel_stride, rotation_degrees;
extern std::int64_t timestamp_ns;
extern double seconds;

int fail(const std::string& message);

template <class... Arguments>
void draw(const Arguments&... arguments);

template <class... Arguments>
void recognise(const Arguments&... arguments);

template <class... Arguments>
void say(const Arguments&... arguments);

template <class... Arguments>
void send(const Arguments&... arguments);
