#include "compute/conv/resize.h"

void blend_line(Blender *blender, float *out, const float *top, const float *bottom, float weight) {
  const ResizeLoops *loops = ISA_PICK(resize_loops);
  if (blender->sources[1] == top && blender->sources[0] != top) {
    SWAP(blender->sources[0], blender->sources[1]);
    SWAP(blender->blended[0], blender->blended[1]);
  }
  int last = top != bottom;
  for (int i = 0; i <= last; i++) {
    const float *line = i ? bottom : top;
    if (blender->sources[i] != line)
      loops->blend_across(blender->blended[i], line, blender->line_floats, blender->columns, blender->width,
                          blender->channels);
    blender->sources[i] = line;
  }
  loops->blend_down(out, blender->blended[0], blender->blended[last], weight,
                    blender->width * blender->channels);
}
