sprat_sources(sprat OPTIMIZE -O1 agreement.cpp class_scores.cpp closeness.cpp detections.cpp
              label_count.cpp likeness.cpp)
